-- Keeps an instance's members in the fleet. Presence and Census in ledger.go say
-- what the arguments and results mean.
--
-- KEYS[1] is a sorted set of members, each scored by when it lapses, in ms.
local instance, members, previous, ttl = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lapse = string.format('%d', now + ttl)

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now))
-- Members from the future were written before the clock stepped back.
redis.call('ZREMRANGEBYSCORE', KEYS[1], string.format('%d', now + 2 * ttl), '+inf')

local joined = 0
for i = 1, members do
  joined = joined + redis.call('ZADD', KEYS[1], lapse, instance .. ':' .. i)
end
for i = members + 1, previous do
  redis.call('ZREM', KEYS[1], instance .. ':' .. i)
end
redis.call('PEXPIRE', KEYS[1], ARGV[4])

return {redis.call('ZCARD', KEYS[1]), joined}
