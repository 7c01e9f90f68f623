// Sizes and positions. Each open group is laid out alone, with its members as plain boxes.

const LINE = 15, HEADING = 26, MARGIN = 14, LONGEST_LABEL = 38;
const MOST_BENDS = 1500; // dagre's time grows with the ranks that its edges cross.
const ruler = document.createElement("canvas").getContext("2d");

function shortened(text) {
  const half = LONGEST_LABEL / 2;
  return text.length > LONGEST_LABEL ? `${text.slice(0, half - 1)}…${text.slice(-half)}` : text;
}

function sizeText(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1) * 1.0005) / 3));
  return `${+(bytes / 1000 ** power).toPrecision(3)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// "3×4" for float32[3, 4] and "[3]" for a vector. A scalar, or an unknown rank, gives nothing.
function dimensions(type) {
  const sizes = /\[([^.]+)\]/.exec(type)?.[1].split(", ") ?? [];
  return sizes.length === 1 ? `[${sizes}]` : sizes.join("×");
}

function textWidth(text, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function linesOf(item) {
  if (item.members) {
    const weights = item.bytes ? ` · ${sizeText(item.bytes)}` : "";
    return [item.label, counted(item.count, "node") + weights];
  }
  const { node, label, held } = item;
  if (/^(Placeholder|argument$|result$)/.test(node.op) || (node.op === "Identity" && !node.users.length)) return [label, node.op];
  const weights = held.filter(each => each.bytes).map(each => dimensions(each.outputs[0]));
  const isTelling = label.toLowerCase() !== node.op.replace(/V\d$/, "").toLowerCase() && label !== node.op;
  const rest = [isTelling && label, weights.filter(Boolean).slice(0, 2).join(", ")];
  return [node.op, ...rest.filter(Boolean)];
}

function measure(item) {
  if (item.size) return item.size;
  item.lines = item.parent ? linesOf(item).map(shortened) : [];
  const widths = item.lines.map((line, place) => textWidth(line, place ? "11px" : "600 12px"));
  const width = Math.max(56, ...widths) + 24;
  if (!item.isOpen) return (item.size = { width, height: LINE * item.lines.length + 12 });
  const inner = arrange(item), top = item.parent ? HEADING : 0;
  item.size = { width: Math.max(width, inner.width) + 2 * MARGIN, height: inner.height + top + 2 * MARGIN };
  item.origin = { x: (item.size.width - inner.width) / 2, y: top + MARGIN };
  return item.size;
}

function edgeLabel({ tensors }) {
  return tensors.size > 1 ? `${tensors.size} tensors` : shortened(dimensions([...tensors.values()][0] ?? ""));
}

// The shortest edges, as many as can be routed quickly. The others are drawn as plain curves.
function routable(members, edges) {
  const ranks = new Map();
  for (const member of members) {
    if (!ranks.has(member)) ranks.set(member, 0);
    for (const to of member.edges.keys()) ranks.set(to, Math.max(ranks.get(to) ?? 0, ranks.get(member) + 1));
  }
  const bends = edge => 2 * Math.max(1, Math.abs(ranks.get(edge.to) - ranks.get(edge.from)));
  let spent = 0;
  return new Set([...edges].sort((a, b) => bends(a) - bends(b)).filter(edge => (spent += bends(edge)) <= MOST_BENDS));
}

function arrange(group) {
  const { members } = group, places = new Map(members.map((member, place) => [member, `m${place}`]));
  const edges = (group.drawnEdges = members.flatMap(member => [...member.edges.values()]));
  const routed = routable(members, edges), graph = new dagre.graphlib.Graph();
  graph.setGraph({ nodesep: 22, edgesep: 12, ranksep: 22 });
  for (const member of members) graph.setNode(places.get(member), { ...measure(member) });
  for (const edge of routed) {
    const label = (edge.label = edgeLabel(edge));
    const room = label ? { width: textWidth(label, "10px"), height: 10, labeloffset: 6 } : {};
    graph.setEdge(places.get(edge.from), places.get(edge.to), room);
  }
  if (!routed.size) return arrangeInRows(members);
  dagre.layout(graph);
  for (const member of members) {
    const { x, y, width, height } = graph.node(places.get(member));
    member.place = { x: x - width / 2, y: y - height / 2 };
  }
  for (const edge of edges) edge.route = graph.edge(places.get(edge.from), places.get(edge.to));
  return graph.graph();
}

// Members with no edges between them would make one very long row.
function arrangeInRows(members) {
  const sizes = members.map(member => member.size), gap = 16;
  const area = sizes.reduce((sum, { width, height }) => sum + (width + gap) * (height + gap), 0);
  const longest = Math.max(600, 1.4 * Math.sqrt(area));
  let x = 0, y = 0, width = 0, height = 0;
  for (const member of members) {
    if (x && x + member.size.width > longest) [x, y] = [0, height + gap];
    member.place = { x, y };
    width = Math.max(width, x + member.size.width);
    height = Math.max(height, y + member.size.height);
    x += member.size.width + gap;
  }
  return { width, height };
}

function setOpen(group, isOpen) {
  if (group.isOpen === isOpen) return;
  group.isOpen = isOpen;
  for (let item = group; item; item = item.parent) item.size = null;
}

// Where an item is in the whole picture.
function frameOf(item) {
  let x = 0, y = 0;
  for (let each = item; each.parent; each = each.parent) {
    x += each.place.x + each.parent.origin.x;
    y += each.place.y + each.parent.origin.y;
  }
  return { x, y, ...item.size };
}
