"""What a model's files say about which of its values were learnt."""

from typing import NamedTuple

from headrace._src.graph.importer import source_name
from headrace._src.saved.stored import StoredModel


class Origins(NamedTuple):
    trainable: dict[str, bool]  # By the name of a variable, where the files say.
    once_variables: set[str]  # The constants that freezing a graph made of variables.


def origins_of(stored: StoredModel) -> Origins:
    nodes = stored.graph.nodes
    trainable: dict[str, bool] = {}
    if "trainable_variables" in stored.meta.collection_def:
        for key in ("variables", "local_variables", "trainable_variables"):
            for variable in stored.variable_defs(key):
                name = source_name(variable.variable_name)
                has_other = name in nodes and "shared_name" in nodes[name].attr
                shared = nodes[name].attr["shared_name"].s if has_other else b""
                trainable[shared.decode(errors="replace") or name] = key == "trainable_variables"
    seen: dict[str, set[bool]] = {}
    for each in stored.meta.object_graph_def.nodes:
        if each.HasField("variable"):
            seen.setdefault(each.variable.name, set()).add(each.variable.trainable)
    trainable |= {name: flags.pop() for name, flags in seen.items() if len(flags) == 1}
    frozen = {
        name
        for name, node in nodes.items()
        if node.op == "Const" and (f"{name}/read" in nodes or "ReadVariableOp" in name)
    }
    return Origins(trainable, frozen)
