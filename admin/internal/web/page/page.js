// The page of one instance.

import { draw, span, visible } from "./dom.js";
import { startLiveView } from "./live.js";

startLiveView({
  server: "This instance",
  title: ({ status }) => `Sluice on ${status.host}`,
  drawMore: ({ status }) => draw("caption", `${visible(status.host)}, up ${span(status.startedAt, status.time)}`),
});
