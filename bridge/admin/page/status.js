// Names and causes come from configs and brokers, so they only ever become text nodes.
const refreshMillis = 2000;
const samples = 90;
const urgency = ["held", "paused", "starting"];
const rows = new Map();

const byId = (id) => document.getElementById(id);
const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function length(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function points(values) {
  const top = Math.max(1, ...values);
  const step = samples / Math.max(values.length - 1, 1);
  return values.map((value, i) => `${i * step},${24 - (24 * value) / top}`).join(" ");
}

function showRoute(route) {
  if (!rows.has(route.name)) rows.set(route.name, byId("route").content.firstElementChild.cloneNode(true));
  const row = rows.get(route.name);
  const part = (name) => row.querySelector(`[data-is=${name}]`);
  const notes = [...(route.notes ?? [])];
  if (route.last_error && route.last_error.cause !== route.cause) {
    notes.push(`${length(Math.max(Date.now() - Date.parse(route.last_error.at), 0) / 1000)} ago: ${route.last_error.cause}`);
  }
  const texts = {
    name: route.name, ends: `${route.from}  →  ${route.to}`, state: route.state, owners: (route.owners ?? []).join("\n"),
    rate: count(route.rate), lag: count(route.lag_messages), age: route.lag_messages ? length(route.lag_seconds) : "",
    dead: count(route.dead_letters), cause: route.cause ?? "", notes: notes.join("\n"),
    count: plural(route.partition_count, "partition") + (route.partition_count > route.partitions.length ? ", those furthest behind" : ""),
  };
  for (const [name, text] of Object.entries(texts)) {
    // Leaving the same text alone keeps a selection, so that a cause can be copied.
    if (part(name).textContent !== text) part(name).textContent = text;
  }
  part("state").className = `badge ${route.state}`;
  part("cause").className = `cause ${route.state}`;
  part("dead").className = route.dead_letters ? "number paused" : "number";
  part("rates").setAttribute("points", points(route.rates));
  part("lags").setAttribute("points", points(route.lags));
  part("details").hidden = !route.shared || !route.partition_count;
  part("partitions").replaceChildren(...route.partitions.map((p) =>
    element("li", "", `${p.source}: ${p.messages ? `${count(p.messages)} behind, ${length(p.seconds)}` : "up to date"}`)));
  return row;
}

function showInstance(instance) {
  const item = element("li", "", instance.name);
  item.append(
    ...instance.connections.map((c) => element("span", c.up ? "badge running" : "badge held", `${c.name} ${c.up ? "up" : "down"}`)),
    element("span", "quiet", `version ${instance.version}, config ${instance.config}`),
    element("p", "cause held", instance.reload_error ? `The routes file was not reloaded:\n${instance.reload_error}` : ""),
  );
  return item;
}

function summarize(text, className) {
  Object.assign(byId("summary"), { textContent: text, className });
  document.title = `${text} · Kanat`;
}

function show(status) {
  const rank = (route) => (urgency.indexOf(route.state) + 1) || urgency.length + 1;
  const table = document.querySelector("table");
  const wanted = status.routes.toSorted((a, b) => rank(a) - rank(b)).map(showRoute);
  if (wanted.length !== table.tBodies.length || wanted.some((row, i) => row !== table.tBodies[i])) table.replaceChildren(table.tHead, ...wanted);
  byId("name").textContent = status.name;
  byId("instances").replaceChildren(...status.instances.map(showInstance));

  const state = urgency.find((state) => status.routes.some((route) => route.state === state));
  const affected = status.routes.filter((route) => route.state === state).length;
  if (state) summarize(`${affected} of ${plural(status.routes.length, "route")} ${state}`, state);
  else if (status.instances.some((instance) => instance.reload_error)) summarize("A reload has failed", "paused");
  else summarize(`${plural(status.routes.length, "route")}, none held`, "running");
}

async function refresh() {
  try {
    const response = await fetch("api/status", { signal: AbortSignal.timeout(5000) });
    show(await response.json());
    document.body.className = "";
  } catch {
    document.body.className = "stale";
    summarize("This instance does not answer", "held");
  }
  setTimeout(refresh, refreshMillis);
}

refresh();
