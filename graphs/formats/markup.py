"""XML as a tree whose elements know their lines."""

from itertools import count
from typing import Any, NamedTuple
from xml.parsers import expat

from ..errors import BeliefMeshError, TooLarge
from ..suggestions import suggestion
from .spans import Span

MAX_DECLARED_ATTRIBUTES = 256  # expat goes through them all at each element


class Element(NamedTuple):
    """Tags and the names of attributes are in lower case, and have no namespace."""

    tag: str
    attributes: dict[str, str]
    place: Span
    children: list[Element]
    pieces: list[str]

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    @property
    def span(self) -> Span:
        """Its text, to be read as numbers."""
        return Span.of(self.place.path, "".join(self.pieces).encode(), self.place.first_line)

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> Element:
        if len(found := self.all(tag)) != 1:
            raise self.place.fault(f"<{self.tag}> must have one <{tag}>, not {len(found)}")
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise self.place.fault(f"<{self.tag}> has no attribute {name!r}")
        return self.attributes[name].strip()

    def allow(self, *tags: str) -> None:
        """Refuse any other child, which could not be skipped without changing the model."""
        for child in self.children:
            if child.tag not in tags:
                hint = suggestion(child.tag, tags)
                raise child.place.fault(f"<{child.tag}> cannot be read in <{self.tag}>; {hint}")


def parse(span: Span, root: str) -> Element:
    """The root element, which must have that tag. Nothing outside the file is ever fetched."""
    data = span.data.lstrip()  # XML allows no blank line above its declaration
    skipped = span.part(len(span.data) - len(data)).line - 1
    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    open_, declared = [Element("", {}, span, [], [])], count()

    def here() -> Span:
        return Span.of(span.path, b"", skipped + parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        plain = {_plain(name): value for name, value in attributes.items()}
        open_[-1].children.append(element := Element(_plain(tag), plain, here(), [], []))
        open_.append(element)

    def refuse(name: str, *_: Any) -> None:
        raise here().fault(f"entities can expand without limit, so write {name!r} out in full")

    def declare(*_: Any) -> None:
        if next(declared) == MAX_DECLARED_ATTRIBUTES:
            cause = f"the DTD passes the limit of {MAX_DECLARED_ATTRIBUTES} attributes; remove it"
            raise here().fault(cause, TooLarge)

    parser.AttlistDeclHandler = declare
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: open_.pop()
    parser.CharacterDataHandler = lambda text: open_[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except BeliefMeshError:
        raise
    except expat.ExpatError as error:
        inside = f" inside <{open_[-1].tag}>" * (len(open_) > 1)
        raise here().fault(f"the XML is broken{inside}: {expat.ErrorString(error.code)}") from None
    except (LookupError, ValueError) as error:
        raise here().fault(f"the declared encoding cannot be read: {error}") from None
    (top,) = open_[0].children
    if top.tag != root:
        raise top.place.fault(f"the outermost element must be <{root}>, not <{top.tag}>")
    return top


def _plain(name: str) -> str:
    return name.rpartition(":")[2].lower()
