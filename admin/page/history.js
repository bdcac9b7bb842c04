// The process reports running totals. Their differences are kept here.

export const points = 60;
export const defaultEntrance = "sentinel_default_context";

const counters = ["passed", "blocked", "failed", "timed", "micros"];
const zero = () => ({ passed: 0, blocked: 0, failed: 0, timed: 0, micros: 0, inFlight: 0 });

function add(sum, more, sign = 1) {
  for (const key in sum) sum[key] += sign * (more[key] ?? 0);
  return sum;
}

// A Series is the last minute of one resource, route or sum. NaN is no reading.
class Series {
  passed = new Float32Array(points).fill(NaN);
  blocked = new Float32Array(points).fill(NaN);
  millis = new Float32Array(points).fill(NaN);
  now = { passed: NaN, blocked: NaN, failed: NaN, millis: NaN, inFlight: 0 };
  // Averages that move slowly, so that sorted rows do not jump about.
  trend = { passed: 0, blocked: 0, failed: 0, millis: 0, inFlight: 0 };
  totals = zero();
  weight = 0; // what it was last sorted by

  constructor(name) {
    this.name = name;
  }

  // advance takes new totals and returns their growth. Totals that fell have
  // started again.
  advance(totals, seconds) {
    const before = counters.some((key) => totals[key] < this.totals[key]) ? zero() : this.totals;
    const step = { ...add({ ...totals }, before, -1), inFlight: totals.inFlight };
    this.totals = totals;
    this.record(step, seconds);
    return step;
  }

  record({ passed, blocked, failed, timed, micros, inFlight }, seconds) {
    const millis = seconds ? micros / timed / 1000 : NaN;
    this.now = { passed: passed / seconds, blocked: blocked / seconds, failed: failed / seconds, millis, inFlight };
    for (const key of ["passed", "blocked", "millis"]) this[key].copyWithin(0, 1)[points - 1] = this.now[key];
    for (const key in this.trend) this.trend[key] += ((this.now[key] || 0) - this.trend[key]) / 20;
  }
}

// A Group is a sum with the series that make it up.
class Group extends Series {
  members = new Map();

  follow(totalsByName, seconds) {
    const members = new Map();
    const sum = zero();
    for (const [name, totals] of totalsByName) {
      const series = this.members.get(name) ?? new Series(name);
      add(sum, series.advance(totals, seconds));
      members.set(name, series);
    }
    this.members = members;
    this.record(sum, seconds);
    return this;
  }
}

export class History {
  all = new Group("All resources");
  entrances = new Map();
  #last;

  update(reading) {
    // After a restart or a long pause, the old points would mislead.
    let seconds = (reading.millis - this.#last?.millis) / 1000;
    if (reading.started !== this.#last?.started || seconds > 10) {
      this.all = new Group(this.all.name);
      this.entrances.clear();
      seconds = NaN;
    }
    this.#last = { millis: reading.millis, started: reading.started };
    this.all.follow(reading.resources.map((r) => [r.name, add(zero(), r)]), seconds);
    this.entrances = new Map([...byEntrance(reading)].map(([name, totals]) =>
      [name, (this.entrances.get(name) ?? new Group(name)).follow(totals, seconds)]));
  }
}

// byEntrance groups a reading's routes, and puts the resources that came by no
// named entrance under the default one.
function byEntrance({ resources, routes }) {
  const entrances = new Map();
  const place = (entrance, r) => {
    if (!entrances.has(entrance)) entrances.set(entrance, []);
    entrances.get(entrance).push([r.name, add(zero(), r)]);
  };
  const routed = new Set(routes.map((r) => r.name));
  for (const r of routes) place(r.entrance, r);
  for (const r of resources) if (!routed.has(r.name)) place(defaultEntrance, r);
  return entrances;
}
