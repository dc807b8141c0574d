// rate-limiter-flexible. Takes a port on the loopback address, and `ioredis` or `node-redis`.

const assert = require("node:assert/strict");
const { RateLimiterRedis, RateLimiterRes } = require("rate-limiter-flexible");

const [port, library] = process.argv.slice(2);
const url = `redis://127.0.0.1:${port}`;
const useRedisPackage = library === "node-redis";

async function connect() {
  return useRedisPackage ? require("redis").createClient({ url }).connect() : new (require("ioredis"))(url);
}

// A refusal and a failure are both rejections.
async function isAllowed(limiter, key) {
  try {
    await limiter.consume(key);
    return true;
  } catch (reason) {
    if (reason instanceof RateLimiterRes) return false;
    throw reason;
  }
}

async function main() {
  const clients = await Promise.all(Array.from({ length: 4 }, connect));
  const limiters = clients.map(
    (storeClient) => new RateLimiterRedis({ storeClient, useRedisPackage, points: 50, duration: 3600 }),
  );
  const attempts = Array.from({ length: 400 }, (_, index) => isAllowed(limiters[index % limiters.length], "busy"));
  assert.equal((await Promise.all(attempts)).filter(Boolean).length, 50);

  const [limiter] = limiters;
  const { consumedPoints, msBeforeNext } = await limiter.get("busy");
  assert.equal(consumedPoints, 400);
  assert.ok(msBeforeNext > 3_000_000 && msBeforeNext <= 3_600_000, `${msBeforeNext} ms are left`);
  assert.equal(await limiter.delete("busy"), true);
  assert.equal(await isAllowed(limiter, "busy"), true);

  assert.equal((await limiter.penalty("fined", 30)).remainingPoints, 20);
  assert.equal((await limiter.reward("fined", 10)).remainingPoints, 30);
  await limiter.block("fined", 3600);
  assert.equal(await isAllowed(limiter, "fined"), false);
  await Promise.all(clients.map((client) => client.quit()));
}

main();
