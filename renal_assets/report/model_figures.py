"""Figures of what the models learned."""

from typing import TYPE_CHECKING

import numpy as np

from renal_assets.clustering.covariances import FAMILIES
from renal_assets.imaging.pictures import load_picture, word_colour
from renal_assets.report.drawing import BLUE, ORANGE, Figures, panels, picture_grid, wrapped
from renal_assets.report.galleries import mosaic
from renal_assets.report.sources import Row, Sources
from renal_assets.results.layout import BEFORE_AND_AFTER, CLUSTERED, WORD_MAP

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {
    "words": "The visual dictionary",
    "glomeruli": "Glomerulus clusters",
    "patches": "Patch clusters",
}


def add_model_figures(figures: Figures, sources: Sources, galleries: dict[str, list[Row]]) -> None:
    if galleries:
        _normalization(figures, sources, next(iter(galleries)))
    for method, rows in galleries.items():
        _examples(figures, sources, method, rows)
        if method == "words":
            _silhouette(figures, sources)
            _word_maps(figures, sources)
        elif method == "glomeruli":
            _mixture(figures, sources)


def _spread(slides: list[str], count: int) -> list[str]:
    return slides[:: -(-len(slides) // count)]


def _normalization(figures: Figures, sources: Sources, method: str) -> None:
    asset = "normalized_tiles" if method == "words" else "glomerulus_crops"
    slides = {
        name: sources.results[name] for name in _spread(sources.fitted(figures.stain, method), 6)
    }

    def draw(figure: "Figure") -> None:
        rows = []
        for slide in slides.values():
            sheet = load_picture(slide.result(asset) / BEFORE_AND_AFTER)
            halves = [
                np.hsplit(half, 2 * sheet.shape[1] // len(sheet)) for half in np.vsplit(sheet, 2)
            ]
            rows.append([half[(2 * i + 1) * len(half) // 8] for half in halves for i in range(4)])
        picture_grid(figure, rows, list(slides), ["Before", "After"])

    inputs = [(name, slide.fingerprints[asset]) for name, slide in slides.items()]
    figures.add(
        "normalization", "Colour normalization", "A row for each of a few slides.", inputs, draw
    )


def _examples(figures: Figures, sources: Sources, method: str, rows: list[Row]) -> None:
    features = sources.clusters(figures.stain, method)
    kinds = {
        "typical": "Most typical",
        "saliency": "Grad-CAM of those",
        "random": "Drawn at random",
    }
    if method == "words":
        del kinds["saliency"]

    def draw(figure: "Figure") -> None:
        groups = [mosaic(figures.site, rows, kind, 12 // len(kinds)) for kind in kinds]
        shown = [feature for feature in features if feature.number in groups[0]]
        pictures = [[p for group in groups for p in group[f.number or 0]] for f in shown]
        picture_grid(
            figure,
            pictures,
            [f.title for f in shown],
            list(kinds.values()),
            [f.colour for f in shown],
        )

    caption = "The typical ones show what it is; the random ones how well that holds."
    figures.add(method, _TITLES[method], caption, (rows, features), draw)


def _silhouette(figures: Figures, sources: Sources) -> None:
    facts = sources.model(figures.stain, "visual_dictionary").facts

    def draw(figure: "Figure") -> None:
        [axes] = panels(figure, 1, 1, (6, 3))
        axes.plot(*zip(*facts["silhouettes"], strict=True), ".-", color=BLUE)
        axes.axvline(facts["k"], color=ORANGE, linestyle="--", label=f"Chosen: {facts['k']}")
        axes.set(xlabel="Number of words", ylabel="Mean silhouette")
        axes.legend()

    if facts["silhouettes"]:
        caption = "Where the curve is flat, other numbers of words would do about as well."
        figures.add("silhouette", "The number of words", caption, facts, draw)


def _word_maps(figures: Figures, sources: Sources) -> None:
    slides = {
        name: sources.results[name] for name in _spread(sources.fitted(figures.stain, "words"), 6)
    }
    words = sources.clusters(figures.stain, "words")

    def draw(figure: "Figure") -> None:
        from matplotlib.patches import Patch

        maps = [load_picture(slide.result("tile_words") / WORD_MAP) for slide in slides.values()]
        height = 0.4 + 3 * min(1.5, max(len(picture) / picture.shape[1] for picture in maps))
        for axes, name, picture in zip(
            panels(figure, len(maps), 3, (3.6, height)), slides, maps, strict=True
        ):
            axes.imshow(picture, interpolation="none")
            axes.set(title=wrapped(name))
            axes.set_axis_off()
        keys = [Patch(color=word.colour, label=wrapped(word.title, 24)) for word in words]
        figure.legend(handles=keys, loc="outside lower center", ncols=2 * min(3, len(maps)))

    inputs = [(name, slide.fingerprints["tile_words"]) for name, slide in slides.items()]
    caption = (
        "Each tile that counts, in the colour of its word. Every slide's is on its biopsy's page."
    )
    figures.add("word-maps", "Word maps", caption, (inputs, words), draw)


def _mixture(figures: Figures, sources: Sources) -> None:
    kind = CLUSTERED["glomeruli"][0]
    model, card = sources.model(figures.stain, kind), sources.models[figures.stain, kind]
    by_umap = "bic" in model.arrays
    axis, title = (
        ("UMAP", "UMAP of the glomeruli") if by_umap else ("Component", "Map of the glomeruli")
    )

    def draw_bic(figure: "Figure") -> None:
        [axes] = panels(figure, 1, 1, (7, 4))
        for index, family in enumerate(FAMILIES):
            style = {
                "color": np.divide(word_colour(index % 7 + 1), 255),
                "marker": "o^"[index // 7],
            }
            axes.plot(
                model.facts["bic_components"],
                model.arrays["bic"][:, index],
                label=family,
                ms=4,
                lw=1,
                **style,
            )
        axes.set(xlabel="Number of components", ylabel="BIC", xticks=model.facts["bic_components"])
        figure.legend(loc="outside right center")

    def draw_umap(figure: "Figure") -> None:
        layout, labels = model.arrays["layout"], model.arrays["labels"]
        others = range(1, min(3, layout.shape[1]))
        for axes, other in zip(panels(figure, len(others), 2, (4.6, 4.2)), others, strict=True):
            for feature in sources.clusters(figures.stain, "glomeruli"):
                points = layout[labels + 1 == feature.number][:, [0, other]]
                axes.scatter(*points.T, s=9, color=feature.colour, linewidths=0)
                axes.text(*np.median(points, axis=0), feature.number, weight="bold", ha="center")
            axes.set(xlabel=f"{axis} 1", ylabel=f"{axis} {other + 1}", xticks=[], yticks=[])

    caption = (
        "Higher is better. The letters say whether volume, shape and orientation are equal or vary."
    )
    if by_umap:
        figures.add("bic", "The choice of mixture", caption, card["model_id"], draw_bic)
    caption = "A point for each glomerulus that the model was fitted on, by cluster."
    figures.add("umap", title, caption, card["model_id"], draw_umap)
