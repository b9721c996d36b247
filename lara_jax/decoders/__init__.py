"""From logits to activities: fitting and host-side checks around the kernels."""
