// The last minute of traffic, made from the readings that arrive each second.

export const points = 60; // one a second
export const defaultEntrance = "sentinel_default_context";

// A pause of up to this many seconds is drawn at its mean. A longer one is a gap.
const longestBridge = 5;

const counters = ["passed", "blocked", "failed", "timed", "micros", "joinedPassed", "joinedBlocked"];
const counts = (value) => Object.fromEntries(counters.map((key) => [key, value(key)]));

// A Series is one resource, route or sum. NaN stands for no reading.
class Series {
  passed = new Float32Array(points).fill(NaN);
  blocked = new Float32Array(points).fill(NaN);
  millis = new Float32Array(points).fill(NaN);
  now = {}; // the latest passed, blocked and failed a second, millis and inFlight
  totals = {}; // since the process started
  recent = 0; // the calls in the chart

  constructor(name) {
    this.name = name;
  }

  // rateOf returns the growth of a row's totals in a second. Totals that fell
  // have started again. The console works the rates out itself.
  rateOf(row, { seconds, given }) {
    if (given) return counts((key) => (row.rate?.[key] ?? 0) / seconds);
    const before = counters.some((key) => (row[key] ?? 0) < this.totals[key]) ? {} : this.totals;
    return counts((key) => ((row[key] ?? 0) - (before[key] ?? 0)) / seconds);
  }

  record({ passed, blocked, failed, timed, micros }, inFlight, { steps }) {
    this.now = { passed, blocked, failed, millis: micros / timed / 1000, inFlight };
    for (const key of ["passed", "blocked", "millis"]) {
      this[key].copyWithin(0, steps).fill(steps > longestBridge ? NaN : this.now[key], points - steps);
      this[key][points - 1] = this.now[key];
    }
    this.recent = this.passed.reduce((sum, n, i) => sum + (n + this.blocked[i] || 0), 0);
  }
}

// A Sum counts each call once, although an API group counts its paths' calls too.
class Sum extends Series {
  members = new Map();

  follow(rows, interval) {
    const members = new Map();
    const sum = counts(() => (interval.seconds ? 0 : NaN));
    let inFlight = 0;
    this.totals = { passed: 0, blocked: 0 };
    for (const row of rows) {
      const series = this.members.get(row.name) ?? new Series(row.name);
      const rate = series.rateOf(row, interval);
      const totals = counts((key) => row[key] ?? 0);
      series.record(rate, row.inFlight ?? 0, interval);
      series.totals = totals;
      members.set(row.name, series);

      const ownShare = 1 - (totals.joinedPassed / totals.passed || 0);
      for (const key of ["failed", "timed", "micros"]) sum[key] += rate[key] * ownShare;
      inFlight += series.now.inFlight * ownShare;
      for (const [to, from] of [[sum, rate], [this.totals, totals]]) {
        to.passed += from.passed - from.joinedPassed;
        to.blocked += from.blocked - from.joinedBlocked;
      }
    }
    this.members = members;
    this.record(sum, inFlight, interval);
    return this;
  }
}

export class History {
  all = new Sum("All resources");
  entrances = new Map();
  #last;

  update(reading) {
    const at = performance.now();
    const given = "ratesReady" in reading;
    // After a restart the totals do not compare, so one reading has no rate.
    const measured = reading.started === this.#last?.started && (reading.millis - this.#last?.millis) / 1000;
    const interval = {
      given,
      seconds: Number(given ? reading.ratesReady : measured) || NaN, // what the growth is divided by
      steps: Math.min(points, Math.round((at - this.#last?.at) / 1000) || 1),
    };
    this.#last = { at, millis: reading.millis, started: reading.started };
    this.all.follow(reading.resources, interval);
    this.entrances = new Map([...byEntrance(reading)].map(([name, rows]) =>
      [name, (this.entrances.get(name) ?? new Sum(name)).follow(rows, interval)]));
  }
}

// byEntrance groups a reading's routes, and puts the resources that came by no
// named entrance under the default one.
function byEntrance({ resources, routes }) {
  const routed = new Set(routes.map((row) => row.name));
  return Map.groupBy([...routes, ...resources.filter((row) => !routed.has(row.name))], (row) => row.entrance ?? defaultEntrance);
}
