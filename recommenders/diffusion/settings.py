"""The names of the diffusion core's settings. This imports nothing, so that a report can use them."""

SWITCH = "diffusion"  # false makes a model its own control
CORE_SETTINGS = frozenset(
    {"steps", "schedule", "noise", "sampler", "inference_steps", "prediction", "start_step"}
    | {"noise_scale", "noise_min", "noise_max", "first_beta", "last_beta"}
)
