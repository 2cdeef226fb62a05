// Stroke icons on a 20 by 20 grid.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const CIRCLE_PATH = "M10 2.5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 0 0 0-15z";
const ICON_PATHS = {
  alert: "M10 3l7.5 13.5h-15zM10 8.5v3.5M10 14.3v.1",
  check: "M4.5 10.5l3.5 3.5l7.5-8",
  clock: `${CIRCLE_PATH}M10 6v4.2l2.8 1.8`,
  cross: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  down: "M10 4v12M5.5 11.5l4.5 4.5l4.5-4.5",
  download: "M10 3v10M6 9.5l4 4l4-4M4 17h12",
  enlarge: "M12 3.5h4.5v4.5M8 16.5h-4.5v-4.5M16.5 3.5l-5 5M3.5 16.5l5-5",
  eye: "M2 10c2-3.7 4.7-5.5 8-5.5s6 1.8 8 5.5c-2 3.7-4.7 5.5-8 5.5s-6-1.8-8-5.5zM10 8a2 2 0 1 0 0 4a2 2 0 0 0 0-4z",
  filter: "M3 5h14M5.5 10h9M8.5 15h3",
  grid: "M3 4h14v12h-14zM3 8h14M3 12h14M8 4v12",
  info: `${CIRCLE_PATH}M10 9.5v4M10 6.5v.1`,
  leave: "M8 3.5h-4v13h4M8.5 10h8.5M13.5 6.5l3.5 3.5l-3.5 3.5",
  left: "M12 4.5l-5.5 5.5l5.5 5.5",
  lock: "M4.5 9h11v8h-11zM7 9v-2.5a3 3 0 0 1 6 0v2.5",
  none: `${CIRCLE_PATH}M6.8 10h6.4`,
  note: "M5 17v-13.5h10l-2.2 3.5l2.2 3.5h-10",
  page: "M4.5 2.5h7l4 4v11h-11zM11.5 2.5v4h4M7.5 10.5h5M7.5 13.5h5",
  pencil: "M4 16l.8-3.6l8.4-8.4l2.8 2.8l-8.4 8.4zM11.5 5.7l2.8 2.8",
  plus: "M10 4.5v11M4.5 10h11",
  refresh: "M16 10a6 6 0 1 1-2-4.5M14.5 2.5v3.5h-3.5",
  right: "M8 4.5l5.5 5.5l-5.5 5.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11zM13 13l4 4",
  shield: "M10 2.5l6 2.2v5c0 3.6-2.4 6.3-6 7.8c-3.6-1.5-6-4.2-6-7.8v-5zM7.4 10l1.9 1.9l3.4-3.8",
  speech: "M3.5 4h13v9.5h-7l-3.5 3v-3h-2.5z",
  trash: "M4 6h12M8 6v-2.5h4v2.5M5.5 6l.7 10.5h7.6l.7-10.5",
  up: "M10 16v-12M5.5 8.5l4.5-4.5l4.5 4.5",
  upload: "M10 13.5v-10M6 7l4-4l4 4M4 17h12",
};

export function renderIcon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG_NAMESPACE, tag));
  path.setAttribute("d", ICON_PATHS[name]);
  svg.setAttribute("viewBox", "0 0 20 20");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  svg.append(path);
  return svg;
}
