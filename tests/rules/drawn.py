"""What the seeded tests of whole commands share."""

import json


def toml(values):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())


def flags(values):
    return [word for name, value in values.items() for word in (f"--{name.replace('_', '-')}", value)]
