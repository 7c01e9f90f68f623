// The lists beside the picture, and what a click on them does. The model's text is only ever text.

const PAGE = 100, FIRST_ROWS = 12, FIRST_BOXES = 24;
const byId = id => document.getElementById(id);
const model = JSON.parse(byId("model").textContent);
const graphs = new Map(model.graphs.map(graph => [graph.name, graph]));
const everyNode = model.graphs.flatMap(graph => (link(graph), graph.nodes));
const topNodes = new Map(model.graphs[0].nodes.map(node => [node.name, node]));
const [signature] = model.signatures;
const ports = new Set([...signature.inputs, ...signature.outputs].map(port => topNodes.get(port.node)).filter(Boolean));
let graph, tree, chosen;

function element(tag, className, ...content) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...content.filter(Boolean));
  return made;
}

// A long name breaks after a slash.
const breakable = text => text.split(/(?<=\/)/).flatMap((part, place) => (place ? [element("wbr", ""), part] : [part]));

function row(action, title, aside = "", below = "") {
  const cells = [title, aside, ...(below ? [below] : [])].map(text => element("span", "", ...breakable(text)));
  return Object.assign(element(action ? "button" : "div", "row", ...cells), { onclick: action || null });
}

const nodeRow = (node, ...texts) => row(node && (() => reveal(node)), ...texts);
const whereIs = node => (node.graph.name ? `in ${node.graph.name}` : "");

// The first few, and a button for more.
function list(entries, rowOf, count = FIRST_ROWS) {
  const made = element("div", "", ...entries.slice(0, count).map(rowOf));
  if (entries.length > count) {
    const rest = entries.slice(count);
    const more = row(() => more.replaceWith(list(rest, rowOf, PAGE)), `${rest.length.toLocaleString("en")} more…`);
    more.classList.add("more");
    made.append(more);
  }
  return made;
}

function section(id, title, ...content) {
  return Object.assign(element("details", "", element("summary", "", title), ...content), { id, open: true });
}

function showGraph(next, showsUnused = next.nodes.every(node => node.unused)) {
  graph = next;
  graph.trees ??= new Map();
  if (!graph.trees.has(showsUnused)) graph.trees.set(showsUnused, withFirstOpen(treeOf(graph, showsUnused, ports)));
  tree = graph.trees.get(showsUnused);
  byId("graphs").selectedIndex = model.graphs.indexOf(graph);
  byId("unused").checked = showsUnused;
  byId("unused-label").hidden = new Set(graph.nodes.map(node => !node.unused)).size < 2;
  redraw();
  fit(tree.root, 0.75);
}

// Opens whole levels for as long as the picture stays small, and any group that is nearly all there is.
function withFirstOpen(made) {
  let level = made.root.members, boxes = level.length;
  for (;;) {
    let groups = level.filter(item => item.members);
    const added = () => groups.reduce((sum, group) => sum + group.members.length - 1, 0);
    if (boxes + added() > FIRST_BOXES) groups = groups.filter(group => boxes < 12 && group.count > 0.8 * made.root.count);
    if (!groups.length) return made;
    for (const group of groups) setOpen(group, true);
    boxes += added();
    level = groups.flatMap(group => group.members);
  }
}

function redraw() {
  draw(tree.root, ports);
  highlight(tree.leafOf.get(chosen));
}

// The group's top edge stays where it is on the screen.
function toggle(group) {
  const before = frameOf(group);
  setOpen(group, !group.isOpen);
  redraw();
  const after = frameOf(group), shift = before.x + before.width / 2 - after.x - after.width / 2;
  moveTo(view.x + shift * view.scale, view.y + (before.y - after.y) * view.scale);
  if (!group.isOpen && Math.abs(view.x + (after.x + after.width / 2) * view.scale - canvas.clientWidth / 2) > canvas.clientWidth / 2) centre(group);
}

function reveal(node) {
  if (node.graph !== graph || !tree.leafOf.has(node)) showGraph(node.graph, !!node.unused);
  const leaf = tree.leafOf.get(node);
  for (let group = leaf.parent; group; group = group.parent) setOpen(group, true);
  redraw();
  choose(node);
  centre(leaf);
}

function choose(node) {
  chosen = node;
  highlight(tree.leafOf.get(node));
  byId("details").hidden = !node;
  byId("details").replaceChildren(...(node ? detailsOf(node).filter(Boolean) : []));
}

function detailsOf(node) {
  const part = (title, entries, rowOf) => entries?.length && element("div", "", element("h3", "", title), list(entries, rowOf));
  const pairs = [...(node.attributes ?? []), ...(node.device ? [["device", node.device]] : [])];
  const close = Object.assign(element("button", "close", "✕"), { onclick: () => choose(), ariaLabel: "Close" });
  return [
    close,
    element("h2", "", node.op),
    element("p", "", ...breakable(node.name)),
    element("p", "faint", [whereIs(node), node.bytes && sizeText(node.bytes), node.unused && "the outputs do not need it"].filter(Boolean).join(" · ")),
    node.problem && element("p", "bad", node.problem),
    part("Calls", node.calls, name => row(() => showGraph(graphs.get(name)), name, counted(graphs.get(name).nodes.length, "node"))),
    part("Inputs", node.inputs, input => inputRow(node, input)),
    part("Outputs", node.outputs?.map((type, port) => [type, port]), ([type, port]) => row(null, type || "unknown", `:${port}`)),
    pairs.length && element("h3", "", "Attributes"),
    element("dl", "", ...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)])),
    part("Used by", node.users, user => nodeRow(user, user.name, user.op)),
  ];
}

function inputRow(node, input) {
  const [place, text, type] = input, source = node.graph.nodes[place];
  const value = source?.op === "Const" && source.attributes?.find(([name]) => name === "value")?.[1];
  const below = isControl(input) ? "control" : value && value !== type ? `${type} = ${value}` : type;
  return nodeRow(source, text, source?.op ?? "missing", below);
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase(), words = wanted.split(/\s+/);
  byId("results").hidden = !wanted;
  byId("overview").hidden = !!wanted;
  const matches = node => words.every(word => (node.haystack ??= `${node.name} ${node.op}`.toLowerCase()).includes(word));
  const remoteness = node => (node.name.toLowerCase() === wanted ? 0 : node.op.toLowerCase() === wanted ? 2 : 4) + (node.unused ? 1 : 0);
  const found = wanted ? everyNode.filter(matches).map(node => [remoteness(node), node]).sort((a, b) => a[0] - b[0]) : [];
  const rows = list(found, ([, node]) => nodeRow(node, node.name, node.op, whereIs(node)), PAGE);
  byId("results").replaceChildren(element("h3", "", counted(found.length, "node")), rows);
}

function signaturesSection() {
  const rows = (role, entries) => list(entries, port => nodeRow(topNodes.get(port.node), port.name, role, port.type));
  const parts = model.signatures.flatMap(({ key, inputs, outputs }) => [key && element("h4", "", key), rows("input", inputs), rows("output", outputs)]);
  return section("signatures", model.signatures.some(each => each.key) ? "Signatures" : "Inputs and outputs", ...parts);
}

function unsupportedSection() {
  const byOp = new Map();
  for (const node of everyNode.filter(node => node.problem).sort((a, b) => !!a.unused - !!b.unused)) {
    byOp.has(node.op) ? byOp.get(node.op).push(node) : byOp.set(node.op, [node]);
  }
  const rows = list([...byOp], ([op, nodes]) => nodeRow(nodes[0], op, counted(nodes.length, "node"), nodes[0].unused ? "the outputs do not need it" : nodes[0].problem));
  const verdict = model.problem ? element("p", "bad", model.problem) : !byOp.size && element("p", "faint", "Nothing.");
  return section("unsupported", "Unsupported", verdict, rows);
}

function weightsSection() {
  const weights = everyNode.filter(node => node.bytes && !node.unused).sort((a, b) => b.bytes - a.bytes);
  const total = sizeText(weights.reduce((sum, node) => sum + node.bytes, 0));
  return section("weights", `Weights · ${total}`, list(weights, node => {
    const made = nodeRow(node, node.name.replace(/\/ReadVariableOp(_\d+)?\/resource$/, ""), sizeText(node.bytes), node.outputs[0].replace("variable ", ""));
    made.style.setProperty("--share", `${(96 * node.bytes) / weights[0].bytes}%`);
    return made;
  }));
}

function opsSection() {
  const searchFor = op => () => ((byId("search").value = op), search());
  const counts = Object.entries(model.ops);
  return section("ops", "Ops", list(counts, ([op, count]) => row(searchFor(op), op, count.toLocaleString("en"))));
}

// A SavedModel's own graph often does nothing but call a function.
function firstGraph() {
  const work = each => each.nodes.filter(node => !node.unused && !node.calls && !STORES.has(node.op) && !READS.has(node.op) && !/^(Placeholder|argument|result|NoOp)/.test(node.op));
  const seen = new Set();
  let found = model.graphs[0];
  while (!work(found).length && !seen.has(found)) {
    seen.add(found);
    const called = found.nodes.flatMap(node => (node.unused ? [] : node.calls ?? []));
    if (called.length === 1) found = graphs.get(called[0]);
  }
  return found;
}

function start() {
  const name = model.path.replace(/[\\/]saved_model\.pb(txt)?$/, "").split(/[\\/]/).slice(-2).join("/");
  document.title = byId("title").textContent = name;
  const tags = model.tags.length ? [`tags: ${model.tags.join(", ")}`] : [];
  byId("facts").textContent = [model.kind, ...tags, counted(model.parameters, "parameter"), counted(everyNode.length, "node")].join(" · ");
  byId("verdict").textContent = model.problem ? "Headrace cannot run it" : "Headrace can run it";
  byId("verdict").classList.toggle("bad", !!model.problem);
  const parts = [signaturesSection(), weightsSection(), opsSection()];
  parts.splice(model.problem ? 0 : 1, 0, unsupportedSection());
  byId("overview").append(...parts);
  for (const each of model.graphs) byId("graphs").add(new Option(`${each.name || "The main graph"} (${each.nodes.length})`));
  byId("graphs").hidden = model.graphs.length < 2;
  byId("graphs").onchange = event => showGraph(model.graphs[event.target.selectedIndex]);
  byId("unused").onchange = event => showGraph(graph, event.target.checked);
  byId("collapse").onclick = () => (graph.trees.clear(), showGraph(graph, byId("unused").checked));
  byId("fit").onclick = () => fit(tree.root);
  byId("zoom-in").onclick = () => zoom(1.3);
  byId("zoom-out").onclick = () => zoom(1 / 1.3);
  byId("search").oninput = search;
  byId("search").onkeydown = event => event.key === "Enter" && byId("results").querySelector("button")?.click();
  listen(item => (item?.members ? toggle(item) : choose(item?.node)));
  showGraph(firstGraph());
}

start();
