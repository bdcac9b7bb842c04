-- Sets the places that one instance holds under a limit on calls in flight.
-- Places and Reply in ledger.go say what the numbers mean.
--
-- KEYS[1] holds a MessagePack array: (holder, places, expiry in ms) for each holder.
local holder, limit, need, least = ARGV[1], ARGV[2] + 0, ARGV[3] + 0, ARGV[4] + 0
local keep, spare, ttl = ARGV[5] + 0, ARGV[6] + 0, ARGV[7] + 0

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

local packed = redis.call('GET', KEYS[1])
local before, after, free = packed and cmsgpack.unpack(packed) or {}, {}, limit - keep
local function add(name, places, expiry)
  local n = #after
  after[n + 1], after[n + 2], after[n + 3] = name, places, expiry
end
for j = 1, #before, 3 do
  if before[j] ~= holder and before[j + 2] > now then
    add(before[j], before[j + 1], math.min(before[j + 2], now + ttl)) -- the clock may have stepped back
    free = free - before[j + 1]
  end
end

free = math.max(0, free)
local granted = math.min(need, free)
if granted < least then granted = 0 end
free = free - granted
spare = math.min(spare, math.floor(math.max(0, free - math.ceil(limit / 4)) / 4))
if keep + granted + spare > 0 then add(holder, keep + granted + spare, now + ttl) end
redis.call('SET', KEYS[1], cmsgpack.pack(after), 'PX', ARGV[7])

return struct.pack('<ddddddddddd', micros, granted, spare, 0, 0, free - spare, 0, 0, 0, 0, 0)
