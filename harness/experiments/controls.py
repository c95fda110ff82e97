"""From the request for a diffusion model's sweep to the request for its control's."""

from dataclasses import replace

from harness.requests import SPACES
from harness.sweep_requests import NewSearch
from recommenders.diffusion.control import ControlConfig
from recommenders.diffusion.settings import SWITCH
from recommenders.errors import InputError
from recommenders.names import find_name
from recommenders.registry import model_class, model_name, model_title


def control_request(request: NewSearch) -> NewSearch:
    """The same data, rules and budget, for the model without its diffusion or else for its backbone.

    A backbone takes those of the fixed settings that it has. A file of a space cannot fit it, so it gets the wide one.
    """
    request = replace(request, control=False)
    model = model_name(request.model)
    kind, title = model_class(model), request.name or model_title(model)
    if kind.control_model:
        backbone = model_name(kind.control_model)
        fixed = {kind.config_class.setting_name(name): value for name, value in request.settings.items()}
        shared = {
            name: value for name, value in fixed.items() if name in model_class(backbone).config_class.model_fields
        }
        space = request.search.space
        search = replace(request.search, space=space and (find_name(space, SPACES) or "wide"))
        request = replace(request, model=backbone, variant_of=model)
        return replace(request, settings=shared, preset=None, search=search, tries=(), name=None)
    if issubclass(kind.config_class, ControlConfig):
        return replace(request, settings={**request.settings, SWITCH: False}, name=f"{title} w/o diffusion")
    if kind.uses_diffusion():
        raise InputError(f"{model} has no control yet. docs/own-models.md says how to give it one.")
    raise InputError(f"{model} is no diffusion model, so it has no control.")
