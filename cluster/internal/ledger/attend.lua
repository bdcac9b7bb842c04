-- Keeps an instance's members in the fleet. Presence and Census in ledger.go say
-- what the arguments and results mean.
--
-- KEYS[1] is a sorted set of members, each scored by when it expires, in ms.
local instance, members, previous = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local ttl, memory = tonumber(ARGV[4]), tonumber(ARGV[5])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function after(ms) return string.format('%d', now + ms) end
local function present() return redis.call('ZCOUNT', KEYS[1], after(1), '+inf') end

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', after(-memory))
-- Members from the future were written before the clock stepped back.
redis.call('ZREMRANGEBYSCORE', KEYS[1], after(2 * ttl), '+inf')

local before, expiry, new = present(), after(ttl), 0
for i = 1, members do
  new = new + redis.call('ZADD', KEYS[1], expiry, instance .. ':' .. i)
end
local joined = present() - before
for i = members + 1, previous do
  redis.call('ZREM', KEYS[1], instance .. ':' .. i)
end

local size = present()
local missing = redis.call('ZCARD', KEYS[1]) - size
-- New members replace missing ones, or each restart would leave a ghost.
local replaced = math.min(new, missing)
if replaced > 0 then
  redis.call('ZREMRANGEBYRANK', KEYS[1], 0, replaced - 1)
end
redis.call('PEXPIRE', KEYS[1], ttl + memory)

return {size, joined, missing - replaced}
