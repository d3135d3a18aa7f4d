"""The training methods, by name, and the settings that follow from a method and a model."""

from calibrant import plugins
from calibrant.errors import SettingError
from calibrant.graphs.baselines import (
    cfa,
    dkbl,
    fgpl,
    focal,
    gcl,
    ietrans,
    inf,
    la,
    las,
    nice,
    resample,
    reweight,
    temperature,
)
from calibrant.graphs.learning.study import Method, Study
from calibrant.graphs.models import model_named
from calibrant.graphs.nn.coc import COCLoss
from calibrant.graphs.nn.objective import COCObjective
from calibrant.graphs.settings import Settings


def coc_objective(study: Study) -> COCObjective:
    return COCObjective(COCLoss(study.scenes.triplets, study.schema.predicates, study.settings.coc))


COC_PLUS = {
    "head": "hyperspherical",
    "frequency_bias": "learned",
    "shared_words": True,
    "contact": True,
    "flips": True,
    "width": 64,
    "pair_width": 128,
    "dropout": 0.1,
    "label_dropout": 0.15,
    "predicate_sets": True,
    "epochs": 16,
    "background_pairs": 8,
    "averaging": 0.2,
    "members": 6,
    "select_by": "nll",
    "balance": 0.55,
}

METHODS: dict[str, Method] = {
    "coc-plus": Method(COC_PLUS, calibrated=True),
    "coc": Method({"head": "hyperspherical"}, objective=coc_objective),
    "ce": Method(),
    "focal": focal.METHOD,
    "las": las.METHOD,
    "la": la.METHOD,
    "temperature": temperature.METHOD,
    "fgpl": fgpl.METHOD,
    "ietrans": ietrans.METHOD,
    "nice": nice.METHOD,
    "inf": inf.METHOD,
    "dkbl": dkbl.METHOD,
    "cfa": cfa.METHOD,
    "gcl": gcl.METHOD,
    "reweight": reweight.METHOD,
    "resample": resample.METHOD,
}


def method_named(name: str) -> Method:
    return plugins.find(METHODS, plugins.GRAPH_METHODS, name, "method")


def resolve(given: Settings) -> Settings:
    """Fill in what was not given from the model's defaults, and then from the method's."""
    model = model_named(given.model)
    name = Settings.of(model.defaults, given.given()).method
    method = method_named(name)
    settings = Settings.of(method.defaults, model.defaults, given.given())
    if settings.head == "none" and (method.changes_training or method.calibrated):
        fitting = [n for n, m in METHODS.items() if not (m.changes_training or m.calibrated)]
        raise SettingError(
            f"The {settings.model} model learns no predicates, so it cannot be trained with "
            f"{name}. Choose from {', '.join(fitting)}."
        )
    return settings
