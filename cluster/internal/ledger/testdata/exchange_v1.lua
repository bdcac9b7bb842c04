-- Settles and draws on one counter. Request and Reply in ledger.go say what the
-- arguments and results mean. Buckets travel and rest as their start in ms, so
-- a count outlives a change of the window's shape.
--
-- KEYS[1] holds a MessagePack array: when an instance that does not lease was
-- last refused, then (start, charged, late) for each bucket, oldest first.
-- "Late" is the part of the charge that may be spent just after the bucket's end.
--
-- Redis runs nothing else meanwhile, so this keeps to few calls and few tables.
local ARGV, floor = ARGV, math.floor
local width, buckets, limit = ARGV[1] + 0, ARGV[2] + 0, ARGV[3] + 0
local need, least, leasing = ARGV[4] + 0, ARGV[5] + 0, ARGV[6] == '1'
local SPAN, FIRST_ENTRY = 3, 8

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = floor(micros / 1000)
local current = now - now % width

local packed = redis.call('GET', KEYS[1])
if not packed and #ARGV < FIRST_ENTRY and 0 < need and need <= limit then
  -- The first call of a window, as most are under a hot-parameter rule.
  redis.call('SET', KEYS[1], cmsgpack.pack({0, current, need, 0}), 'PX', ARGV[7])
  local left = limit - need
  return {micros, need, 0, 0, 0, left, buckets > 1 and left or limit, buckets > 2 and left or limit}
end
local list = packed and cmsgpack.unpack(packed) or {0}
if list[1] > now then list[1] = now end

-- Past buckets that still matter stay in list[2..last]. The others move to
-- these arrays, in which the current bucket is number 1.
local charged, late = {0, 0, 0}, {0, 0, 0}
local last, oldest = 1, current - buckets * width
for j = 2, #list, 3 do
  local start = list[j] - list[j] % width
  if start >= current then
    local i = (start - current) / width + 1
    if i > SPAN then i = 1 end -- the clock has stepped back
    charged[i], late[i] = charged[i] + list[j + 1], late[i] + list[j + 2]
  elseif last > 1 and start == list[last - 2] then -- buckets have become wider
    list[last - 1], list[last] = list[last - 1] + list[j + 1], list[last] + list[j + 2]
  elseif start >= oldest then
    list[last + 1], list[last + 2], list[last + 3] = start, list[j + 1], list[j + 2]
    last = last + 3
  end
end

local function settle(count, unclear, j)
  count, unclear = count - ARGV[j + 1], unclear - ARGV[j + 2]
  if count < 0 then count = 0 end
  return count, unclear < 0 and 0 or unclear > count and count or unclear
end
local asks = {false, false, false} -- where each bucket's Want is in ARGV
for j = FIRST_ENTRY, #ARGV, 5 do
  local start = ARGV[j] + 0
  local i = (start - current) / width + 1
  if charged[i] then
    charged[i], late[i] = settle(charged[i], late[i], j)
    asks[i] = j + 3
  else
    local k = last - 2
    while k > 1 and list[k] > start do k = k - 3 end
    if k > 1 and list[k] == start then list[k + 1], list[k + 2] = settle(list[k + 1], list[k + 2], j) end
  end
end

-- used[z] is the count of the window that ends with bucket z. Windows that end
-- after the span hold no more than the one that ends with it.
local used, inAll = {0, 0, 0}, 0
local function count(i, all, unclear)
  local beyond = i + buckets -- the first window without bucket i
  for z = i < 1 and 1 or i, SPAN do
    used[z] = used[z] + (z < beyond and all or z == beyond and unclear or 0)
  end
end
for j = 2, last, 3 do
  local i = (list[j] - current) / width + 1
  if i + buckets > SPAN then inAll = inAll + list[j + 1] else count(i, list[j + 1], list[j + 2]) end
end
for i = 1, SPAN do
  if charged[i] > 0 then count(i, charged[i], late[i]) end
end

local free = limit - inAll
if leasing and now - list[1] < 60000 then free = free - math.ceil(limit / 200) end

-- room is what fits in bucket i, if it is to count in so many windows.
local function room(i, windows)
  local most = used[i]
  for z = i + 1, SPAN do
    if z < i + windows and used[z] > most then most = used[z] end
  end
  return free > most and free - most or 0
end

local granted = math.min(need, room(1, buckets))
if granted < least then granted = 0 end
if granted < need and not leasing then list[1] = now end
charged[1] = charged[1] + granted
count(1, granted, 0)

local leased = {0, 0, 0}
for part = 0, 1 do -- every Want, then every Spare
  for i = 1, SPAN do
    if asks[i] and ARGV[asks[i] + part] ~= '0' then
      local n = room(i, buckets + 1)
      if part == 1 then n = floor(math.max(0, n - floor(limit / 20)) / 2) end
      n = math.min(n, ARGV[asks[i] + part] + 0)
      leased[i], charged[i], late[i] = leased[i] + n, charged[i] + n, late[i] + n
      count(i, n, n)
    end
  end
end

for i = 1, SPAN do
  if charged[i] > 0 then
    list[last + 1], list[last + 2], list[last + 3] = current + (i - 1) * width, charged[i], late[i]
    last = last + 3
  end
end
for j = #list, last + 1, -1 do list[j] = nil end
redis.call('SET', KEYS[1], cmsgpack.pack(list), 'PX', ARGV[7])

return {micros, granted, leased[1], leased[2], leased[3], room(1, buckets), room(2, buckets), room(3, buckets)}
