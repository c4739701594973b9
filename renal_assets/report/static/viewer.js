// Pan and zoom on each slide, with words, compartments and glomeruli drawn over it. Places are level-0 pixels.
(() => {
  const { renal } = window;
  const COLOURS = { glomerulus: "#00583f", sclerosed_glomerulus: "#d55e00", other: "#777" };
  renal.viewers = new Map();

  function open(section) {
    const slide = renal[section.dataset.slide], present = new Set(slide.present);
    const overlay = section.querySelector(".overlay"), tip = section.querySelector(".tip");
    const viewer = OpenSeadragon({
      element: section.querySelector(".tissue"),
      drawer: "canvas", // WebGL may not read pictures that were opened from disk
      showNavigationControl: false,
      maxZoomPixelRatio: 4,
      animationTime: 0.3,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
      tileSources: {
        width: slide.size[0],
        height: slide.size[1],
        tileSize: slide.tile,
        minLevel: 0,
        maxLevel: slide.finest,
        tileExists: (level, column, row) => present.has(`${level}_${column}_${row}`),
        getTileUrl: (level, column, row) => `${section.dataset.view}/${level}_${column}_${row}.jpg`,
      },
    });
    // Other scripts may set `glomeruli`, `compartments`, `stroke` and `onClick`.
    const view = { viewer, draw, show, placeOf, glomeruli: slide.glomeruli, compartments: slide.compartments };
    const inViewport = (x, y) =>
      viewer.viewport.imageToViewportCoordinates((x - slide.origin[0]) / slide.scale[0], (y - slide.origin[1]) / slide.scale[1]);
    const isOn = (name) => section.querySelector(`[name=${name}]`)?.checked;
    const titleOf = (kind, number) => section.querySelector(`[data-${kind}="${number}"]`)?.closest("label").textContent.trim();
    let marked = null;

    function placeOf(pixel) {
      const { x, y } = viewer.viewport.viewerElementToImageCoordinates(pixel);
      return [slide.origin[0] + x * slide.scale[0], slide.origin[1] + y * slide.scale[1]];
    }

    function pathOf(rings) {
      const path = new Path2D();
      for (const ring of rings) ring.forEach((point, index) => path[index ? "lineTo" : "moveTo"](...point));
      return path;
    }

    function draw() {
      if (!viewer.world.getItemCount()) return;
      const ratio = window.devicePixelRatio, pen = overlay.getContext("2d");
      overlay.width = overlay.clientWidth * ratio;
      overlay.height = overlay.clientHeight * ratio;
      const [zero, far] = [0, 1000].map((at) => viewer.viewport.pixelFromPoint(inViewport(at, at), true));
      const across = (far.x - zero.x) / 1000, down = (far.y - zero.y) / 1000;
      const stroke = (path, colour, pixel = 1 / across) => {
        for ([pen.strokeStyle, pen.lineWidth] of [["#fff", 4.5 * pixel], [colour, 2.5 * pixel]]) pen.stroke(path);
      };
      pen.setTransform(across * ratio, 0, 0, down * ratio, zero.x * ratio, zero.y * ratio);
      const words = new Map([...section.querySelectorAll("[data-word]:checked")].map(({ dataset }) => [Number(dataset.word), dataset.colour]));
      pen.globalAlpha = 0.45;
      for (const [x, y, width, height, word] of isOn("words") ? slide.tiles.filter((tile) => words.has(tile[4])) : []) {
        pen.fillStyle = words.get(word);
        pen.fillRect(x, y, width, height);
      }
      pen.globalAlpha = 0.35;
      for (const { dataset } of isOn("compartments") ? section.querySelectorAll("[data-compartment]") : []) {
        pen.fillStyle = dataset.colour;
        pen.fill(pathOf(view.compartments[dataset.compartment] ?? []), "evenodd");
      }
      if (view.stroke) {
        Object.assign(pen, { lineWidth: 2 * view.stroke.radius, lineCap: "round", lineJoin: "round", strokeStyle: "#000" });
        pen.stroke(pathOf([[view.stroke.points[0], ...view.stroke.points]]));
      }
      Object.assign(pen, { globalAlpha: 1, lineCap: "butt" });
      const glomeruli = isOn("glomeruli") ? view.glomeruli : [];
      for (const { outline, structure } of glomeruli) {
        pen.setLineDash({ sclerosed_glomerulus: [5 / across], other: [2 / across, 6 / across] }[structure] ?? []);
        stroke(pathOf([outline]), COLOURS[structure]);
      }
      pen.setLineDash([]);
      if (marked) stroke(new Path2D(`M${marked.x - marked.size / 2} ${marked.y - marked.size / 2}h${marked.size}v${marked.size}h${-marked.size}z`), "#000");
      pen.setTransform(ratio, 0, 0, ratio, 0, 0);
      const perMicron = (across * slide.scale[0]) / slide.mpp;
      const microns = 10 ** Math.floor(Math.log10(220 / perMicron)), base = overlay.clientHeight - 12;
      stroke(new Path2D(`M14 ${base}h${microns * perMicron}`), "#000", 1);
      Object.assign(pen, { fillStyle: "#000", font: "13px sans-serif" });
      pen.fillText(microns < 1000 ? `${microns} µm` : `${microns / 1000} mm`, 14, base - 7);
    }

    function describe(pixel) {
      const [x, y] = placeOf(pixel), pen = new OffscreenCanvas(1, 1).getContext("2d");
      const found = isOn("glomeruli") && slide.glomeruli.find(({ outline }) => pen.isPointInPath(pathOf([outline]), x, y));
      const tile = slide.tiles.find(([left, top, width, height]) => x >= left && x < left + width && y >= top && y < top + height);
      const likeliest = (found?.clusters ?? []).map(([number, probability], place) =>
        `${place ? "Runner-up: " : ""}${titleOf("cluster", number)}, probability ${probability.toFixed(2)}`);
      const confidence = found?.confidence ? `, found with confidence ${found.confidence.toFixed(2)}` : "";
      const kind = found && (found.structure === "glomerulus" ? "Glomerulus" : "Sclerosed glomerulus");
      tip.textContent = found ? [kind + confidence, ...likeliest].join("\n") : tile ? titleOf("word", tile[4]) : "";
      return tile;
    }

    function show(place, reach = 1.5) {
      marked = place;
      const [from, to] = [-reach, reach].map((by) => inViewport(place.x + by * place.size, place.y + by * place.size));
      viewer.viewport.fitBounds(new OpenSeadragon.Rect(from.x, from.y, to.x - from.x, to.y - from.y), true);
      for (const box of section.querySelectorAll("[name=words]")) box.checked = false;
      draw();
    }

    function follow() {
      const asked = new URLSearchParams(location.hash.slice(1));
      if (asked.get("slide") !== section.dataset.slide || !asked.has("x")) return;
      show(Object.fromEntries(["x", "y", "size"].map((key) => [key, Number(asked.get(key))])));
      section.scrollIntoView();
    }

    viewer.addHandler("open", () => (follow(), draw()));
    viewer.addHandler("update-viewport", draw);
    // The overlay neither turns nor flips.
    viewer.addHandler("canvas-key", (event) => (event.preventDefaultAction ||= /^[a-z]$/i.test(event.originalEvent.key)));
    viewer.addHandler("canvas-click", ({ quick, position }) => quick && view.onClick?.(placeOf(position), describe(position)));
    view.onClick = () => {};
    section.querySelector(".stage").onmousemove = ({ offsetX, offsetY }) => describe(new OpenSeadragon.Point(offsetX, offsetY));
    window.addEventListener("hashchange", follow);
    section.addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && follow());
    section.addEventListener("change", draw);
    for (const button of section.querySelectorAll("[data-zoom]")) {
      const factor = Number(button.dataset.zoom);
      button.onclick = () => (factor ? viewer.viewport.zoomBy(factor).applyConstraints() : viewer.viewport.goHome());
    }
    renal.viewers.set(section, view);
  }

  const sections = [...document.querySelectorAll("[data-slide]")], asked = new URLSearchParams(location.hash.slice(1)).get("slide");
  if (window !== window.top) sections.filter(({ dataset }) => dataset.slide !== asked).forEach((other) => other.remove());
  document.querySelectorAll("[data-view]").forEach(open);
  if (window === window.top) sections.slice(1).find(({ dataset }) => dataset.slide === asked)?.scrollIntoView();
})();
