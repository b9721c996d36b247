"""From logits to activities. A `Decoder` is an emission, a chain and step evidence."""
