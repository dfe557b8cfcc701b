"""Every public name has a complete numpydoc docstring, and a place in the reference."""

import inspect
import pkgutil
import re
import typing
from functools import cached_property
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from numpydoc.docscrape import NumpyDocString

import oddsmith
from oddsmith.model.model import ModelMethods
from oddsmith.model.state import ModelState
from oddsmith.model.survival import SurvivalModel

DOCS = Path(__file__).parents[2] / "docs"


def is_ours(value):
    return getattr(value, "__module__", "").startswith("oddsmith")


def find_exports():
    """What users import, by name: `Calibrator`, `metrics.auc` and so on."""
    exports = {}
    for name in dir(oddsmith):
        value = getattr(oddsmith, name)
        if inspect.ismodule(value):
            exports |= {f"{name}.{each}": getattr(value, each) for each in list_module_names(value)}
        else:
            exports[name] = value
    return exports


def list_module_names(module):
    """A module's `__all__`, or else the functions that it defines."""
    functions = inspect.getmembers(module, inspect.isfunction)
    defined = [name for name, function in functions if function.__module__ == module.__name__]
    return [name for name in getattr(module, "__all__", defined) if not name.startswith("_")]


def get_function(member):
    """The function behind a method or a property."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property):
        return member.func
    return getattr(member, "__func__", member)


# Other modules of Oddsmith call these, so they have no underscore. The manual does not offer them to users.
INTERNAL = {"from_model", "partitions", "map_batches"} | (vars(ModelState).keys() - {"scores", "log_odds"})
INTERNAL |= {"check_horizon", "compute_states"}


def find_members(cls):
    """A class's public methods and properties, except those that scikit-learn gives it."""
    internal = INTERNAL if issubclass(cls, ModelMethods | SurvivalModel | oddsmith.ParquetTable) else ()
    names = [name for name in dir(cls) if not name.startswith("_") and name not in internal]
    members = {name: inspect.getattr_static(cls, name) for name in names}
    return {
        name: member
        for name, member in members.items()
        if inspect.isfunction(get_function(member)) and is_ours(get_function(member))
    }


def find_classes(annotation):
    """Oddsmith's classes in a type, such as both of `Model | Calibrator`."""
    if inspect.isclass(annotation) and is_ours(annotation):
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in find_classes(argument)]


def get_return_type(function):
    """The evaluated return annotation. The others may name types that only a type checker imports."""
    annotation = inspect.signature(function).return_annotation
    names = {"Figure": Figure} | inspect.unwrap(function).__globals__
    return eval(annotation, names) if isinstance(annotation, str) else annotation


def find_results(exports):
    """The classes that users meet without importing them: those returned, and those in an `Evaluation`."""
    hints = typing.get_type_hints(oddsmith.Evaluation)
    fields = [hint for name, hint in hints.items() if not name.startswith("_")]
    reached = [*exports, *(cls for field in fields for cls in find_classes(field))]
    for value in reached:  # the list grows, so that results of results are reached too
        members = find_members(value).values() if inspect.isclass(value) else [value]
        for member in members:
            for cls in find_classes(get_return_type(get_function(member))):
                if cls not in reached:
                    reached.append(cls)
    return {cls.__name__: cls for cls in reached if cls not in exports}


EXPORTS = find_exports()
RESULTS = find_results(EXPORTS.values())
PUBLIC = EXPORTS | RESULTS


def list_documented(docstring, *sections):
    """The names in some sections. One entry may name several, as in `low, high : float`."""
    entries = [entry for section in sections for entry in docstring[section]]
    return {name.strip(" *\\") for entry in entries for name in entry.name.split(",")}


def check_arguments(function, documented):
    names = inspect.signature(function).parameters
    arguments = {name for name in names if not name.startswith("_")} - {"self", "cls"}
    yield from (f"does not document `{name}`" for name in sorted(arguments - documented))
    yield from (f"documents `{name}`, which it does not take" for name in sorted(documented - arguments))


def check_function(function, needs_example=True):
    docstring = NumpyDocString(inspect.cleandoc(function.__doc__ or ""))
    if not any(docstring["Summary"]):
        yield "has no summary"
    yield from check_arguments(function, list_documented(docstring, "Parameters", "Other Parameters"))
    if get_return_type(function) is not None and not (docstring["Returns"] or docstring["Yields"]):
        yield "has no Returns or Yields section"
    if needs_example and not has_example(docstring):
        yield "has no example"


def check_class(cls):
    docstring = NumpyDocString(inspect.cleandoc(cls.__doc__ or ""))
    # A dataclass without a docstring gets its own signature as one.
    if not any(docstring["Summary"]) or cls.__doc__.startswith(f"{cls.__name__}("):
        yield "has no summary"
    if not has_example(docstring):
        yield "has no example"
    if not issubclass(cls, BaseException):
        documented = list_documented(docstring, "Parameters", "Other Parameters")
        # A record's arguments are its fields, which may be documented as attributes.
        fields = list_documented(docstring, "Attributes") & set(inspect.signature(cls).parameters)
        yield from check_arguments(cls, documented | fields)

    example = "\n".join(docstring["Examples"])
    for name, member in find_members(cls).items():
        function = get_function(member)
        if isinstance(member, property | cached_property):
            faults = [] if function.__doc__ else ["has no summary"]
        else:
            faults = check_function(function, needs_example=f".{name}(" not in example)
        yield from (f".{name} {fault}" for fault in faults)


def has_example(docstring):
    return any(line.startswith(">>>") for line in docstring["Examples"])


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    value = PUBLIC[name]
    faults = list(check_class(value) if inspect.isclass(value) else check_function(value))
    assert not faults, "\n".join([name, *faults])


def test_an_incomplete_docstring_is_caught():
    def scale(values, factor) -> float:
        """
        Parameters
        ----------
        values, size : float
        """

    assert list(check_function(scale)) == [
        "has no summary",
        "does not document `factor`",
        "documents `size`, which it does not take",
        "has no Returns or Yields section",
        "has no example",
    ]


def test_returned_classes_are_found():
    assert {"Model", "Explanation", "ResultTable", "Estimate", "Verdict"} <= set(RESULTS)


def test_every_public_name_is_in_the_reference():
    pages = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("reference/*.md"))
    rendered = set(re.findall(r"^::: oddsmith\.(\S+)", pages, re.MULTILINE))
    rendered_values = [pkgutil.resolve_name(f"oddsmith.{name}") for name in rendered]
    in_rendered_modules = [value for name, value in EXPORTS.items() if name.split(".")[0] in rendered]
    missing = [name for name, value in PUBLIC.items() if value not in rendered_values + in_rendered_modules]
    assert not missing


def test_the_list_of_public_names_is_exact():
    """Each table row of `api.md` lists the names of a page, of a module, or of the classifiers' methods."""
    text = (DOCS / "api.md").read_text(encoding="utf-8")
    names_text, methods_text = text.split("| Task | Methods |")
    listed = set()
    for first, names in re.findall(r"^\| (.+) \| (.+) \|$", names_text, re.MULTILINE):
        module = re.search(r"`(\w+)`", first)
        prefix = f"{module[1]}." if module else ""
        listed |= {prefix + name for name in re.findall(r"`(\w+)`", names)}
    assert listed == set(EXPORTS)

    methods = set(re.findall(r"`(\w+)`(?=,| \|)", methods_text.split("\n\n")[0]))
    assert methods
    assert methods <= set(find_members(oddsmith.CalibratedBoostingClassifier))
    assert methods <= set(find_members(oddsmith.GradientBoostingClassifier))
