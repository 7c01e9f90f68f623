"""Each C program is built once, for the real library, and must print the same on ours."""

import re

import pytest
from google.protobuf import text_format

from headrace._src.capi import table
from headrace._src.formats import messages
from tests.capi.building import PROGRAMS, cases_of, is_ours_alone, output_of, sources

CASES = [pytest.param(x, case, id=f"{x.stem}-{case}") for x in sources() for case in cases_of(x)]
each_source = pytest.mark.parametrize("source", sources(), ids=lambda path: path.stem)


def readable(printed):
    """With each message as text, since the order of a map's entries in bytes is free."""

    def as_text(match):
        message = getattr(messages, match[1]).FromString(bytes.fromhex(match[2]))
        return text_format.MessageToString(message)

    return re.sub(r"(?m)^message (\w+) (\w*)$", as_text, printed).strip().splitlines()


@pytest.mark.parametrize(("source", "case"), CASES)
def test_case(workshop, source, case):
    libraries = ["ours"] if is_ours_alone(source) else ["real", "ours"]
    found = {}
    for library in libraries:
        transcript = workshop.transcript(source, library)
        assert case in transcript, f"{library} stopped before this case: {transcript['']}"
        found[library] = readable(transcript[case])
        failures = [line for line in found[library] if line.startswith("FAILED")]
        assert not failures, "\n".join([f"on {library}:", *failures])
    assert found["ours"] == found[libraries[0]]


@each_source
def test_a_program_ends_cleanly_and_the_library_prints_nothing(workshop, source):
    assert workshop.transcript(source, "ours")[""] == ""
    assert is_ours_alone(source) or workshop.transcript(source, "real")[""] == ""


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_programs_compile_against_our_headers(workshop, language):
    chosen = [each for each in sources() if language == "c++" or each.suffix == ".c"]
    flags = "-fsyntax-only", "-Wall", "-Werror", f"-I{workshop.prefix}/include", f"-I{PROGRAMS}"
    output_of("gcc", *flags, "-x", language, *chosen)


def test_every_exported_function_is_called_by_a_program(workshop):
    def symbols(path, flag):
        listed = output_of("nm", "--dynamic", "--format=just-symbols", flag, path)
        return {name.partition("@")[0] for name in listed.split()}

    exported = symbols(workshop.prefix / "lib" / "libtensorflow.so.2", "--defined-only")
    assert exported - {"tensorflow", "VERS_1.0"} == {x.mangled or x.name for x in table.functions()}
    # Plugins that a program loads lie in folders below, and are built by its `prepare`.
    called = set(re.findall(r"\w+", " ".join(x.read_text() for x in PROGRAMS.glob("*/*.c"))))
    for source in sources():
        called |= symbols(workshop.binary(source), "--undefined-only")
    assert sorted(x for x in exported - called if x.startswith(("TF", "_Z"))) == []
