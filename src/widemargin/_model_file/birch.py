"""scikit-learn's Birch as plain lists. Its leaves link to each other both ways, and skops cannot write a cycle."""

from itertools import pairwise
from typing import Any

from sklearn.cluster import Birch, _birch

from .fitted import require

_LINKS = "root_", "dummy_leaf_", "subclusters_", "prev_leaf_", "next_leaf_", "child_"
_DUMMY, _ROOT = 0, 1  # places in the list of nodes. The dummy heads the chain of leaves


def taken_apart(model: Birch) -> tuple[dict[str, Any], list[Any], list[int]]:
    """The model's attributes, its nodes with parents before children, and the places of the leaves in their chain.

    A node is its attributes and its subclusters. A subcluster is its attributes and the place of its child, or None.
    """
    if not hasattr(model, "root_"):
        return _unlinked(model), [], []
    nodes, records = [model.dummy_leaf_, model.root_], []
    for node in nodes:  # which grows
        subclusters = []
        for subcluster in node.subclusters_:
            has_child = subcluster.child_ is not None
            subclusters.append([_unlinked(subcluster), len(nodes) if has_child else None])
            if has_child:
                nodes.append(subcluster.child_)
        records.append([_unlinked(node), subclusters])
    places = {id(node): place for place, node in enumerate(nodes)}
    return _unlinked(model), records, [places[id(leaf)] for leaf in model._get_leaves()]


def put_together(attributes: dict[str, Any], records: list[Any], leaves: list[int]) -> Birch:
    model = _instance(Birch, attributes)
    if not records:
        return model
    nodes = [
        _instance(_birch._CFNode, state, subclusters_=[], prev_leaf_=None, next_leaf_=None) for state, _ in records
    ]
    for place, (node, (_, subclusters)) in enumerate(zip(nodes, records, strict=True)):
        for state, child in subclusters:
            require(child is None or child > place, "the tree of a Birch has a cycle")
            node.subclusters_.append(_instance(_birch._CFSubcluster, state, child_=child and nodes[child]))
        if subclusters:  # `partial_fit` updates these views through their bases
            node.centroids_ = node.init_centroids_[: len(subclusters)]
            node.squared_norm_ = node.init_sq_norm_[: len(subclusters)]
    chain = [nodes[place] for place in (_DUMMY, *leaves)]
    require(len(set(map(id, chain))) == len(chain), "the leaves of a Birch form a cycle")
    for previous, following in pairwise(chain):
        previous.next_leaf_ = following
        following.prev_leaf_ = previous
    model.dummy_leaf_ = nodes[_DUMMY]
    model.root_ = nodes[_ROOT]
    return model


def _unlinked(value: Any) -> dict[str, Any]:
    return {name: attribute for name, attribute in vars(value).items() if name not in _LINKS}


def _instance(kind: Any, attributes: Any, **links: Any) -> Any:
    is_plain = isinstance(attributes, dict) and not any(name.startswith("__") for name in attributes)
    require(is_plain, "a Birch has a special attribute")
    value = object.__new__(kind)
    vars(value).update(attributes, **links)
    return value
