"""The boosters that are timed side by side, set to the same work: 100 rounds at rate 0.1, L2 of 1."""

from typing import Any

NAMES = ("oddsmith", "lightgbm", "lightgbm quantized", "xgboost", "bonsai")


def make(name: str, threads: int, leaves: int = 63, rounds: int = 100) -> Any:
    common = {"n_estimators": rounds, "learning_rate": 0.1, "n_jobs": threads}
    if name.startswith("oddsmith"):
        from oddsmith import GradientBoostingClassifier

        sampled = {"subsample": 0.3, "sampling": "gradient"} if name.endswith("sampled") else {}
        size = {"max_depth": None, "max_leaf_nodes": leaves, "min_samples_leaf": 20}
        return GradientBoostingClassifier(l2_regularization=1, random_state=0, **size, **sampled, **common)
    if name.startswith("lightgbm"):
        from lightgbm import LGBMClassifier

        quantized = name.endswith("quantized")
        return LGBMClassifier(
            num_leaves=leaves, reg_lambda=1, use_quantized_grad=quantized, verbose=-1, **common
        )
    if name == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(
            max_leaves=leaves, max_depth=0, grow_policy="lossguide", enable_categorical=True, **common
        )
    if name == "bonsai":
        from bonsai import BonsaiClassifier

        return BonsaiClassifier(
            n_iters=rounds, learning_rate=0.1, max_depth=20, max_leaves=leaves, n_threads=threads
        )
    from catboost import CatBoostClassifier

    depth = (leaves - 1).bit_length()
    return CatBoostClassifier(rounds, 0.1, depth, thread_count=threads, verbose=0, allow_writing_files=False)
