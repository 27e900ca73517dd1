#!/usr/bin/env python3
"""usage: scripts/layers.py [ROOT | --self-test]

Fails on an import from a higher layer, on a module in no layer, and on an import circle between
files. A name counts as imported from the file that defines it, so a `mod.rs` that only declares and
re-exports is in no circle. Comments, strings and `#[cfg(test)]` items are ignored.
"""

from __future__ import annotations

import re
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

# Lowest first. Layers that share a place may not import each other.
LAYERS = {
    "runstate/src": "sys model tree store engine runs sweep",
    "supervisor/src": "sys model logs,config probe plan sources,data machine,anchor,control,relay "
    "runtime report session,init library,cli",
}
PACKAGES = ["runstate", "supervisor", "specs"]
CRATE_ROOTS = [
    "src/lib.rs",
    "src/main.rs",
    "src/bin/*.rs",
    "src/bin/*/main.rs",
    "tests/*.rs",
    "tests/*/main.rs",
]

TOKEN = re.compile(
    r"""(?P<ignored> //[^\n]* | /\*.*?\*/ | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)
          | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])' | '\w+ )
        | (?:r\#)?\w+ | :: | \.\.=? | \S""",
    re.VERBOSE | re.DOTALL,
)
CFG_TEST = ["#", "[", "cfg", "(", "test", ")", "]"]
DEFINING = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}
DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Mention(NamedTuple):
    """A path in the source."""

    path: list[str]
    line: int
    reexport: bool = False


@dataclass(eq=False)
class Module:
    """A file, or a `mod` block in one."""

    file: Path
    parent: Module | None
    # The names from the crate's root down to it.
    path: list[str]
    children: dict[str, Module] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    imported: dict[str, list[str]] = field(default_factory=dict)
    globs: list[list[str]] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)

    def walk(self) -> Iterator[Module]:
        yield self
        for child in self.children.values():
            yield from child.walk()


class Parser:
    """Reads as much of one file as its imports need."""

    def __init__(self, file: Path) -> None:
        self.words: list[str] = []
        self.lines: list[int] = []
        self.at = 0
        text, line, counted = file.read_text(), 1, 0
        for token in TOKEN.finditer(text):
            line += text.count("\n", counted, token.start())
            counted = token.start()
            if not token["ignored"]:
                self.words.append(token[0].removeprefix("r#"))
                self.lines.append(line)

    def peek(self, ahead: int = 0) -> str:
        return self.words[self.at + ahead] if 0 <= self.at + ahead < len(self.words) else ""

    def take(self) -> str:
        self.at += 1
        return self.peek(-1)

    def module(self, module: Module, directory: Path) -> None:
        """Reads up to the module's end. Its children's files are in `directory`."""
        depth = 0
        while self.peek() and depth >= 0:
            if self.words[self.at : self.at + len(CFG_TEST)] == CFG_TEST:
                self.skip_item()
                continue
            before, line = self.peek(-1), self.lines[self.at]
            word = self.take()
            depth += DEPTH.get(word, 0)
            if word == "mod":
                self.child(module, directory)
            elif word == "use" and self.peek() != "<":
                for name, path in self.use_tree([]):
                    module.mentions.append(Mention(path, line, reexport=before in ("pub", ")")))
                    if name == "*":
                        module.globs.append(path)
                    else:
                        module.imported[name] = path
            elif word in DEFINING and depth == 0:
                module.defined.add(self.peek())
            elif word.isidentifier() and before not in (".", "::", "fn"):
                path = [word]
                while self.peek() == "::" and self.peek(1).isidentifier():
                    self.take()
                    path.append(self.take())
                # Before a colon, a lone name declares a field or a parameter.
                if len(path) > 1 or self.peek() != ":":
                    module.mentions.append(Mention(path, line))

    def skip_item(self) -> None:
        self.at += len(CFG_TEST)
        depth, is_item = 0, False
        while self.peek() and depth + DEPTH.get(self.peek(), 0) >= 0:
            word = self.take()
            depth += DEPTH.get(word, 0)
            is_item |= word in DEFINING or word == "impl"
            # A comma ends a field or a variant, but not an item with generic parameters.
            if depth == 0 and (word in (";", "}") or (word == "," and not is_item)):
                return

    def child(self, parent: Module, directory: Path) -> None:
        name = self.take()
        file, parser = parent.file, self
        if self.take() == ";":
            file = directory / f"{name}.rs"
            file = file if file.exists() else directory / name / "mod.rs"
            parser = Parser(file)
        parent.children[name] = Module(file, parent, [*parent.path, name])
        parser.module(parent.children[name], directory / name)

    def use_tree(self, prefix: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Each name that a `use` binds, with its path."""
        word = self.take()
        if word == "{":
            while self.peek() != "}":
                yield from self.use_tree(prefix)
                if self.peek() == ",":
                    self.take()
            self.take()
        elif word == "*":
            yield word, prefix
        elif word == "::":
            yield from self.use_tree(prefix or [word])
        elif self.peek() == "::":
            yield from self.use_tree([*prefix, word])
        else:
            path = prefix if word == "self" else [*prefix, word]
            if self.peek() == "as":
                self.at += 2
                yield self.peek(-1), path
            else:
                yield path[-1], path


class Target(NamedTuple):
    """What a path names: an item in a module, or the module itself."""

    module: Module
    is_item: bool


# The look-ups under way, since globs may import each other.
Pending = frozenset[tuple[Module, str]]


def resolve(start: Module, path: list[str], pending: Pending, to_module: bool) -> Target | None:
    """Follows a path. Nothing if it begins outside the crate."""
    target = Target(start, False)
    for place, name in enumerate(path):
        found = look_up(target.module, name, pending, to_module or place + 1 < len(path))
        if found is None:
            # A name that is neither defined nor imported in a module comes from a macro there.
            is_local = place > 0 and name not in target.module.imported
            return Target(target.module, True) if is_local else None
        target = found
        if target.is_item:
            break
    return target


def look_up(module: Module, name: str, pending: Pending, to_module: bool) -> Target | None:
    """What one name means in a module. A function and a module may share a name."""
    if name == "crate":
        return (
            look_up(module.parent, name, pending, True) if module.parent else Target(module, False)
        )
    if name in ("self", "super"):
        return Target((name == "super" and module.parent) or module, False)
    child = Target(module.children[name], False) if name in module.children else None
    if (child and to_module) or (module, name) in pending:
        return child
    pending |= {(module, name)}
    if name in module.defined and not (to_module and name in module.imported):
        return Target(module, True)
    if name in module.imported:
        return resolve(module, module.imported[name], pending, to_module)
    if child:
        return child
    for glob in module.globs:
        source = resolve(module, glob, pending, True)
        if source and not source.is_item:
            found = look_up(source.module, name, pending, to_module)
            if found:
                return found
    return None


class Import(NamedTuple):
    source: Module
    mention: Mention
    target: Target

    def __str__(self) -> str:
        path = "::".join(self.mention.path)
        return f"{self.source.file}:{self.mention.line}: `{path}` from {self.target.module.file}"


def imports(crate: Module) -> Iterator[Import]:
    for module in crate.walk():
        for mention in module.mentions:
            target = resolve(module, mention.path, frozenset(), False)
            # A lone name that is a module's is a variable, or the `crate` of `pub(crate)`.
            if target and (target.is_item or len(mention.path) > 1):
                yield Import(module, mention, target)


def layer_errors(crate: Module, order: str) -> Iterator[str]:
    rank = {name: at for at, names in enumerate(order.split()) for name in names.split(",")}
    for name, child in crate.children.items():
        # A `mod` block of re-exports, as `internal` is, belongs to the root.
        only_reexports = all(part.file == crate.file and not part.defined for part in child.walk())
        if name not in rank and not only_reexports:
            yield f"{child.file}: in no layer; the layers are {order}"
    reported = set()
    for found in imports(crate):
        own = "".join(found.source.path[:1])
        # The layer that a path goes through counts too, even if it re-exports a lower one's name.
        path = found.mention.path
        through = path[1:2] if path[0] == "crate" and set(path[1:2]) <= rank.keys() else []
        is_root_item = found.target.module is crate and found.target.is_item
        for other in found.target.module.path[:1] + through + ["the root"] * is_root_item:
            above = other == "the root" or rank.get(other, -1) >= rank.get(own, len(rank))
            key = (found.source.file, found.target.module.file)
            if own in rank and other != own and above and key not in reported:
                reported.add(key)
                yield f"{found}: upward import: {own} may not import {other}"


def circle_errors(crate: Module) -> Iterator[str]:
    edges: dict[Path, dict[Path, Import]] = {module.file: {} for module in crate.walk()}
    for found in imports(crate):
        source, target = found.source.file, found.target.module.file
        if found.target.is_item and not found.mention.reexport and source != target:
            edges[source].setdefault(target, found)
    reported: set[Path] = set()
    for file in edges:
        if file not in reported and (circle := shortest_circle(edges, file)):
            reported.update(found.source.file for found in circle)
            yield "import circle:" + "".join(f"\n  {found}" for found in circle)


def shortest_circle(edges: dict[Path, dict[Path, Import]], start: Path) -> list[Import]:
    routes: deque[tuple[Path, list[Import]]] = deque([(start, [])])
    seen = set()
    while routes:
        file, route = routes.popleft()
        for target, found in edges[file].items():
            if target == start:
                return [*route, found]
            if target not in seen:
                seen.add(target)
                routes.append((target, [*route, found]))
    return []


def check(root: Path) -> list[str]:
    files = [file for name in PACKAGES for glob in CRATE_ROOTS for file in (root / name).glob(glob)]
    errors = [] if files else [f"no crate in {root}"]
    for file in sorted(files):
        crate = Module(file, None, [])
        Parser(file).module(crate, file.parent)
        if order := LAYERS.get(file.parent.relative_to(root).as_posix()):
            errors += layer_errors(crate, order)
        errors += circle_errors(crate)
    return [error.replace(f"{root}/", "") for error in errors]


SOUND_CRATE = {
    "lib.rs": "mod sys; mod machine; mod anchor; #[cfg(test)] mod tests; pub use machine::State;",
    "sys/mod.rs": "mod pin; mod child; pub use child::*; pub use pin::{Pin as Handle, pin};",
    "sys/pin.rs": """pub struct Pin; pub fn pin() { let _ = ('"', "crate::State"); } // crate::State
        #[cfg(test)] mod tests { use crate::State; }""",
    "sys/child.rs": "use super::Handle; pub struct Child(Handle); pub fn spawn() {}",
    "machine/mod.rs": "use crate::sys::{self, Child}; pub struct State(Child, sys::Handle);",
    "anchor/mod.rs": "",
}
# A file, what is appended to it, and the error that must follow.
FAULTS = [
    ("sys/pin.rs", "use crate::{machine::{State}};", "sys may not import machine"),
    ("sys/pin.rs", "fn f(_: crate::State) {}", "sys may not import machine"),
    ("sys/mod.rs", "pub use super::machine::State;", "sys may not import machine"),
    ("anchor/mod.rs", "use crate::machine::State;", "anchor may not import machine"),
    ("lib.rs", "mod extra { fn f() {} }", "in no layer"),
    ("sys/pin.rs", "use super::Child;", "import circle"),
    ("sys/pin.rs", "use crate::sys; fn f() { sys::spawn() }", "import circle"),
    ("sys/pin.rs", "use super::*; fn f() { spawn() }", "import circle"),
]


def self_test() -> list[str]:
    def errors_with(changed: str, addition: str) -> list[str]:
        with tempfile.TemporaryDirectory() as root:
            for name, text in SOUND_CRATE.items():
                file = Path(root, "supervisor/src", name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(f"{text}\n{addition if name == changed else ''}")
            return check(Path(root))

    return [f"self-test: a false alarm: {error}" for error in errors_with("", "")] + [
        f"self-test: `{addition}` in {name} did not give `{expected}`"
        for name, addition, expected in FAULTS
        if not any(expected in error for error in errors_with(name, addition))
    ]


def main() -> int:
    argument = sys.argv[1] if sys.argv[1:] else str(Path(__file__).parent.parent)
    errors = self_test() if argument == "--self-test" else check(Path(argument).resolve())
    for error in errors:
        print(error, file=sys.stderr)
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
