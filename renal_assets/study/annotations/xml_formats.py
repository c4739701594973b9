"""The XML of NDP.view, ImageScope, HALO and ASAP."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import shapely
from defusedxml import DefusedXmlException, ElementTree

from renal_assets.study.annotations.shapes import Drawing, Shape, ellipse, enclosed, finite

_HALO_TYPES = {"Rectangle": "1", "Ellipse": "2", "Ruler": "4", "Pin": "5"}


def read_xml(data: bytes) -> Drawing:
    try:
        root = ElementTree.fromstring(data)
    except DefusedXmlException as error:
        raise ValueError("it declares XML entities") from error
    if root.tag == "annotations":
        return Drawing(list(_ndp_view(root)), "nanometres")
    if root.tag == "ASAP_Annotations":
        return Drawing(list(_asap(root)), "slide")
    if root.tag != "Annotations":
        raise ValueError("it is not from NDP.view, ImageScope, HALO or ASAP")
    mpp = _number(root.get("MicronsPerPixel") or "0") or None
    return Drawing(list(_imagescope(root)), "slide", mpp, is_imagescope=True)


def _ndp_view(root: Element) -> Iterator[Shape]:
    def point(element: Element) -> tuple[float, float]:
        return _number(element.findtext("x")), _number(element.findtext("y"))

    for state in root.iter("ndpviewstate"):
        labels = (state.findtext("title") or "",)
        for mark in state.findall("annotation"):
            if mark.get("type") == "circle":
                radius = _number(mark.findtext("radius"))
                yield Shape(labels, ellipse(*point(mark), radius, radius))
            elif mark.get("type") == "pin":
                yield Shape(labels, shapely.Point(point(mark)))
            elif points := [point(vertex) for vertex in mark.iter("point")]:
                yield Shape(labels, enclosed(points, closed=mark.findtext("closed") != "0"))
            elif mark.find("x1") is not None:  # an arrow or a ruler
                yield Shape(labels, shapely.LineString())


def _imagescope(root: Element) -> Iterator[Shape]:
    layers = root.findall("Annotation")
    are_numbered = sum(not layer.get("Name") for layer in layers) > 1
    for number, layer in enumerate(layers, start=1):
        drawn, holes, names = [], [], [layer.get("Name", "")]
        if are_numbered and not names[0]:
            names = [f"Layer {layer.get('Id', number)}", layer.get("Id", "")]
        for region in layer.iter("Region"):
            points, kind = (
                _points(region, "Vertex") or _points(region, "V"),
                region.get("Type", "0"),
            )
            kind = _HALO_TYPES.get(kind, kind)
            if kind in ("1", "2") and len(points) == 2:
                (left, top), (right, bottom) = points
                centre = (left + right) / 2, (top + bottom) / 2
                oval = ellipse(*centre, abs(right - left) / 2, abs(bottom - top) / 2)
                geometry = oval if kind == "2" else oval.envelope
            elif kind in ("3", "4"):  # an arrow or a ruler
                geometry = shapely.LineString()
            else:
                geometry = shapely.MultiPoint(points) if kind == "5" else enclosed(points)
            if region.get("NegativeROA") == "1":
                holes.append(geometry)
            else:
                drawn.append(Shape((region.get("Text", ""), *names), geometry))
        tree = shapely.STRtree(holes)
        for own in drawn:  # an island in a hole is not cut by it
            cuts = [
                holes[i]
                for i in tree.query(own.geometry, "intersects")
                if not holes[i].covers(own.geometry)
            ]
            yield (
                Shape(own.labels, own.geometry.difference(shapely.union_all(cuts))) if cuts else own
            )


def _asap(root: Element) -> Iterator[Shape]:
    for mark in root.iter("Annotation"):
        points, kind = _points(mark, "Coordinate"), mark.get("Type")
        group = re.sub("^None$", "", mark.get("PartOfGroup", ""))
        labels = group, re.sub(r"^_?(Annotation )?\d+$", "", mark.get("Name", ""))
        if kind in ("Dot", "PointSet"):
            yield Shape(labels, shapely.MultiPoint(points))
        else:
            yield Shape(labels, shapely.LineString() if kind == "Measurement" else enclosed(points))


def _points(element: Element, tag: str) -> list[tuple[float, float]]:
    vertices = sorted(element.iter(tag), key=lambda vertex: int(vertex.get("Order", 0)))
    return [(_number(vertex.get("X")), _number(vertex.get("Y"))) for vertex in vertices]


def _number(text: str | None) -> float:
    """ASAP writes the decimal mark of the computer's language."""
    return finite((text or "").replace(",", "."))
