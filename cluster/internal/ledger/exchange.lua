-- Settles and draws on a batch of counters. Request and Reply in ledger.go say
-- what the numbers mean, and wire.go how they are packed.
--
-- A key holds up to three MessagePack values. The first release reads and writes
-- only the first, so the two can share a counter.
--  1. An array: a head, then (bucket, charged, late) for each bucket, oldest first.
--     "Late" is the part of the charge that may be spent just after the bucket's end.
--     For a quota the head is a bucket's number, and buckets count from it. For other
--     rules the head is when an instance that does not lease was last refused, and a
--     bucket is its start in ms, so a count outlives a change of the window's shape.
--  2. The counter's generation.
--  3. If needed, a table of notes. Under a bucket's number, the most that was put
--     back into it. Under "pool" and "drained", the state of the burst.
--
-- Redis runs nothing else meanwhile, so this keeps to few calls and few tables.
local call, floor, ceil, min, max = redis.call, math.floor, math.ceil, math.min, math.max
local read, write = struct.unpack, struct.pack
local SPAN, LEASING, QUOTA, CALENDAR, CLEAR = 3, 1, 2, 4, 8

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = floor(micros / 1000)
local newGeneration = 1 + micros % 65535

-- The request in hand, and where its entries and known charges start in it.
local request, width, buckets, limit, burst, need, least, leasing, quota, clear
local entries, entriesAt, knownGeneration, knowns, knownsAt
local current -- the number of the bucket that holds now
local expiry, expiryIfLeasedAhead -- in ms from now

-- The counter in hand. Index 1 is the bucket that has just left the window, and
-- index here is the current one. used[z] is the count of the window that ends
-- with bucket z of the span.
local charged, late, used, here = {}, {}, {}, nil
local head, generation, notes

local function parse(packed)
  local flags, at, ttl, ttlIfLeasedAhead
  request = packed
  flags, width, buckets, limit, burst, need, least, entries, knownGeneration, knowns, at = read('<dddddddddd', packed)
  leasing, quota, clear = bit.band(flags, LEASING) > 0, bit.band(flags, QUOTA) > 0, bit.band(flags, CLEAR) > 0
  current, here = floor(now / width), buckets + 1
  if bit.band(flags, CALENDAR) > 0 then
    local first, a, b, c, d -- the number of a period, and when it and the next three end
    first, a, b, c, d, at = read('<ddddd', packed, at)
    if now >= b then first, a, b = first + 2, c, d elseif now >= a then first, a, b = first + 1, b, c end
    current, ttl, ttlIfLeasedAhead = first, max(a - now, 0) + 60000, max(b - now, 0) + 60000
  elseif quota then
    ttl = (current + buckets) * width - now + min(width, 60000)
    ttlIfLeasedAhead = ttl + SPAN * width
  else
    ttl = (buckets + SPAN + 1) * width -- until the furthest lease has left every window
    if burst > 0 then ttl = min(ceil(ttl + limit / (limit - burst) * buckets * width), 2 ^ 40) end
    ttlIfLeasedAhead = ttl
  end
  expiry, expiryIfLeasedAhead = string.format('%d', ttl), ttlIfLeasedAhead
  entriesAt, knownsAt = at, at + 48 * entries
end

-- Charges that leave the window of a limit with a burst enter a pool, which
-- drains at the steady rate. What it holds beyond one window's worth still counts.
local function drain(bucket, tokens)
  notes = notes or {}
  local pool, drained = notes.pool or 0, notes.drained or 0
  if bucket * width > drained then
    pool = max(0, pool - (limit - burst) / buckets * (bucket - floor(drained / width))) + tokens
    notes.pool, notes.drained = pool, bucket * width
  end
end

local function load(packed)
  for k = 1, buckets + SPAN do charged[k], late[k] = 0, 0 end
  head, generation, notes = 0, clear and 0 or newGeneration, nil
  if not packed or clear then return end

  local list
  list, generation, notes = cmsgpack.unpack(packed)
  head, generation = list[1], generation or 0
  for j = 2, #list, 3 do
    local bucket = quota and head + list[j] or floor(list[j] / width)
    local k = bucket - current + here
    if k >= here + SPAN then k = here end -- the clock has stepped back
    if k >= 1 then charged[k], late[k] = charged[k] + list[j + 1], late[k] + list[j + 2] end
    if k <= 1 and burst > 0 then drain(bucket + buckets, list[j + 1]) end
  end
end

-- putBack adds what the instance knew, less what others have put back already.
local function putBack()
  local any = 0
  for at = knownsAt, knownsAt + 16 * knowns - 1, 16 do
    local bucket, tokens = read('<dd', request, at)
    local k, more = min(bucket - current, SPAN - 1) + here, tokens - (notes and notes[bucket] or 0)
    if k > 1 and more > 0 then
      notes = notes or {}
      notes[bucket], charged[k], any = tokens, charged[k] + more, 1
    end
  end
  return any
end

-- settle applies the entries, and returns what they ask for: Want for each bucket
-- of the span, then Spare for each.
local function settle()
  local asks
  for at = entriesAt, knownsAt - 1, 48 do
    local bucket, unused, cleared, want, spare, spent = read('<dddddd', request, at)
    local k = bucket - current + here
    if k >= 1 and k < here + SPAN then
      charged[k], late[k] = max(0, charged[k] - unused), max(0, late[k] - cleared)
      if k >= here and want + spare > 0 then
        asks = asks or {0, 0, 0, 0, 0, 0}
        asks[k - here + 1], asks[k - here + 1 + SPAN] = want, spare
      end
    end
    k = min(k, here)
    while spent ~= 0 and k > 1 do
      local sum = min(charged[k] + spent, 2 ^ 53)
      charged[k], spent, k = max(0, sum), min(0, sum), k - 1
    end
  end
  return asks
end

-- room is what fits in bucket i of the span, if it is to count in so many windows.
-- Windows that end after the span hold no more than the one that ends with it.
local function room(free, i, windows)
  local most = used[i]
  for z = i + 1, SPAN do
    if z < i + windows and used[z] > most then most = used[z] end
  end
  return free > most and free - most or 0
end

local function charge(i, tokens, lateTokens)
  local k = here + i - 1
  charged[k], late[k] = charged[k] + tokens, late[k] + lateTokens
  for z = i, SPAN do
    used[z] = used[z] + (z < i + buckets and tokens or z == i + buckets and lateTokens or 0)
  end
end

-- store writes the counter, and returns its charges for the reply.
local function store(key, packed)
  local list, n, charges, ahead = {quota and current or head}, 1, '', false
  for k = late[1] > 0 and 1 or 2, buckets + SPAN do
    if charged[k] > 0 then
      local i = k - here
      list[n + 1], list[n + 2], list[n + 3] = quota and i or (current + i) * width, charged[k], late[k]
      n, charges, ahead = n + 3, charges .. write('<dd', i, charged[k]), i > 0
    end
  end
  for bucket in pairs(notes or {}) do
    if type(bucket) == 'number' and bucket <= current - buckets then notes[bucket] = nil end
  end
  local value = notes and next(notes) and cmsgpack.pack(list, generation, notes) or cmsgpack.pack(list, generation)
  -- A quota's refusals and checks write nothing.
  if not quota or clear or value ~= packed and (packed or n > 1) then
    call('SET', key, value, 'PX', ahead and string.format('%d', expiryIfLeasedAhead) or expiry)
  end
  return charges
end

local function exchange(key, packed)
  load(packed)
  local restored = 0
  if generation ~= 0 and (not packed or generation ~= knownGeneration) then restored = putBack() end
  local asks = settle()

  local fixed, sum = quota and buckets == 1, 0
  for k = 1, buckets + SPAN do
    if late[k] > 0 then late[k] = fixed and 0 or min(late[k], charged[k]) end
    if k > 1 and k < here then sum = sum + charged[k] end
  end
  for z = 1, SPAN do
    sum = sum + charged[buckets + z]
    used[z] = sum + late[z]
    sum = sum - charged[z + 1]
  end

  local free = limit
  if burst > 0 then
    drain(current, 0)
    free = free - ceil(max(0, (notes.pool or 0) - (limit - burst)))
  end
  head = min(head, now)
  if leasing and not quota and now - head < 60000 then free = free - ceil(limit / 200) end

  local granted = min(need, room(free, 1, buckets))
  if granted < least then granted = 0 end
  if granted < need and not leasing then head = now end
  charge(1, granted, 0)

  local leased = {0, 0, 0}
  for j = 1, asks and 2 * SPAN or 0 do
    if asks[j] > 0 then
      local i = (j - 1) % SPAN + 1
      local n = room(free, i, fixed and 1 or buckets + 1)
      if j > SPAN then n = floor(max(0, n - floor(limit / 20)) / 2) end
      n = min(n, asks[j])
      leased[i] = leased[i] + n
      charge(i, n, fixed and 0 or n)
    end
  end

  local charges = store(key, packed)
  return write('<dddddddddd', granted, leased[1], leased[2], leased[3], room(free, 1, buckets), room(free, 2, buckets),
    room(free, 3, buckets), generation, restored, #charges / 16) .. charges
end

-- spend is a short cut through exchange for the commonest case: calls fit in a counter
-- that holds no lease and has not been lost or reshaped. Otherwise it returns nothing.
local function spend(key, packed)
  local list, own, noted = cmsgpack.unpack(packed)
  if noted or not own or knowns > 0 and own ~= knownGeneration or not quota and list[1] > now then return end
  local base, n, tokens, charges = list[1], 1, need, ''
  local room1, room2, room3 = limit - need, limit - (buckets > 1 and need or 0), limit - (buckets > 2 and need or 0)
  for j = 2, #list, 3 do
    local i, count = (quota and base + list[j] or list[j] / width) - current, list[j + 1]
    if i > 0 or i % 1 > 0 or list[j + 2] > 0 then return end
    if i > -buckets then room1 = room1 - count end
    if i > 1 - buckets then room2 = room2 - count end
    if i > 2 - buckets then room3 = room3 - count end
    if i == 0 then
      tokens = tokens + count
    elseif i > -buckets then
      list[n + 1], list[n + 2], list[n + 3] = quota and i or list[j], count, 0
      n, charges = n + 3, charges .. write('<dd', i, count)
    end
  end
  if room1 < 0 then return end
  list[1], list[n + 1], list[n + 2], list[n + 3] = quota and current or base, quota and 0 or current * width, tokens, 0
  for j = #list, n + 4, -1 do list[j] = nil end
  call('SET', key, cmsgpack.pack(list, own), 'PX', expiry)
  return write('<dddddddddd', need, 0, 0, 0, room1, room2, room3, own, 0, (n + 2) / 3) .. charges .. write('<dd', 0, tokens)
end

-- ARGV has a count and a request for each run of keys with the same request. A value
-- that has no counter yet takes one command, and a run shares the rest of the work.
-- That command is wasted on a counter that exists, so the last key's case is tried first.
local replies, done, existed = {write('<d', micros)}, 0, false
for j = 1, #ARGV, 2 do
  parse(ARGV[j + 1])
  local plain = entries == 0 and 0 < need and need <= limit and not (leasing or clear)
  local value, reply
  if plain and knowns == 0 then
    local left = limit - need
    value = cmsgpack.pack(quota and {current, 0, need, 0} or {0, current * width, need, 0}, newGeneration)
    reply = write('<dddddddddddd', need, 0, 0, 0, left, buckets > 1 and left or limit, buckets > 2 and left or limit,
      newGeneration, 0, 1, 0, need)
  end
  for i = done + 1, done + ARGV[j] do
    local key = KEYS[i]
    local packed = (existed or not value) and call('GET', key)
    if value and not packed and call('SET', key, value, 'NX', 'PX', expiry) then
      replies[i + 1], existed = reply, false
    else
      packed, existed = packed or value and call('GET', key), true
      replies[i + 1] = plain and packed and burst == 0 and spend(key, packed) or exchange(key, packed)
    end
  end
  done = done + ARGV[j]
end
return table.concat(replies)
