"""Training. `step` and `augment` take plain arrays; `loop` is the whole run."""
