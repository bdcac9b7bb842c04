-- Settles and draws on one counter. Request and Reply in ledger.go say what the
-- arguments and results mean. Buckets travel and rest as their start in ms, so
-- a count outlives a change of the window's shape.
--
-- KEYS[1] holds a MessagePack array: when an instance that does not lease was
-- last refused, then (start, charged, late) for each bucket. "Late" is the part
-- of the charge that may be spent just after the bucket's end.
local width, buckets, limit = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local need, least, leasing = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6] == '1'
local LAST = 2 -- Span - 1
local floor, min, max = math.floor, math.min, math.max

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = floor(micros / 1000)
local current = now - now % width

-- Both are indexed by distance from the current bucket.
local charged, late = {}, {}
local starved = 0
local packed = redis.call('GET', KEYS[1])
if packed then
  local stored = cmsgpack.unpack(packed)
  starved = min(stored[1], now)
  for j = 2, #stored, 3 do
    local i = floor((stored[j] - current) / width)
    if i > LAST then i = 0 end -- the clock has stepped back
    if i >= -buckets then
      charged[i] = (charged[i] or 0) + stored[j + 1]
      late[i] = (late[i] or 0) + stored[j + 2]
    end
  end
end

local want, spare = {}, {}
for j = 7, #ARGV, 5 do
  local i = (ARGV[j] - current) / width
  if charged[i] then
    charged[i] = max(0, charged[i] - ARGV[j + 1])
    late[i] = max(0, min(charged[i], late[i] - ARGV[j + 2]))
  end
  want[i], spare[i] = tonumber(ARGV[j + 3]), tonumber(ARGV[j + 4])
end

-- used[z] is the count of the window that ends with bucket z. Windows that end
-- after LAST hold no more than the one that ends there.
local used = {}
for z = 0, LAST do used[z] = late[z - buckets] or 0 end
for i, count in pairs(charged) do
  for z = max(i, 0), min(i + buckets - 1, LAST) do used[z] = used[z] + count end
end

local ceiling = limit
if leasing and now - starved < 60000 then ceiling = limit - math.ceil(limit / 200) end

-- A charge to bucket i counts in `reach` windows.
local function room(i, reach)
  local most = 0
  for z = i, min(i + reach - 1, LAST) do most = max(most, used[z]) end
  return max(0, ceiling - most)
end
local function charge(i, reach, count)
  if count == 0 then return end
  charged[i] = (charged[i] or 0) + count
  late[i] = (late[i] or 0) + (reach > buckets and count or 0)
  for z = i, min(i + reach - 1, LAST) do used[z] = used[z] + count end
end

local granted = min(need, room(0, buckets))
if granted < least then granted = 0 end
if granted < need and not leasing then starved = now end
charge(0, buckets, granted)

local leased = {}
for i = 0, LAST do
  leased[i] = min(want[i] or 0, room(i, buckets + 1))
  charge(i, buckets + 1, leased[i])
end
for i = 0, LAST do
  local plenty = max(0, room(i, buckets + 1) - floor(limit / 20))
  local count = min(spare[i] or 0, floor(plenty / 2))
  charge(i, buckets + 1, count)
  leased[i] = leased[i] + count
end

local stored, n = {starved}, 1
for i, count in pairs(charged) do
  if count > 0 then
    stored[n + 1], stored[n + 2], stored[n + 3] = current + i * width, count, late[i]
    n = n + 3
  end
end
redis.call('SET', KEYS[1], cmsgpack.pack(stored), 'PX', string.format('%d', (buckets + LAST + 2) * width))

return {micros, granted, leased[0], leased[1], leased[2], room(0, buckets), room(1, buckets), room(2, buckets)}
