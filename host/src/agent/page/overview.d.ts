// The types of the overview that the agent sends to the page. The Rust module `overview` documents each field.

type Health = "stuck" | "troubled" | "flowing" | "idle" | "unmeasured";

interface Overview {
  agent: string;
  host: string;
  version: string;
  uptime: string;
  health: Health;
  headline: string;
  read: Pace;
  written: Pace;
  dropped: Pace;
  rejected: Pace;
  problems: Problem[];
  flows: Flow[];
}

interface Pace {
  perSecond: number | null;
  rate: string;
  total: string;
}

interface Problem {
  isStuck: boolean;
  title: string;
  effect: string;
  cause: string;
  help: string | null;
}

interface Flow {
  name: string;
  health: Health;
  state: string;
  notes: string[];
  inlets: Part[][];
  channels: Part[];
  sinks: Part[];
  guests: Guest[];
  charts: Chart[];
}

interface Part {
  kind: "source" | "interceptor" | "channel" | "sink";
  name: string;
  detail: string;
  events: Pace;
  isFed: boolean;
  trouble: Health | null;
  notes: string[];
  fill: number | null;
  feeds: string[];
}

interface Guest {
  name: string;
  module: string;
  digest: string;
  notes: string[];
  counters: string[];
  swaps: Swap[];
}

interface Swap {
  at: string;
  by: string;
  module: string;
  digest: string;
}

interface Chart {
  sink: string;
  bars: { name: string; events: Pace; length: number }[];
  others: string | null;
}
