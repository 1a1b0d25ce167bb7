"""The facts in a JSON schema. Each nested object is a subject, named by its path."""

from tests.compatibility.surface import REQUIRES


def schema_facts(subject, schema, document, *, is_input, kinds=(), within=()):
    """`kinds` are recorded once, as manifests, and only named here."""

    def inner(path, part, *entered):
        options = {"is_input": is_input, "kinds": kinds, "within": (*within, *entered)}
        return schema_facts(path, part, document, **options)

    if not isinstance(schema, dict):
        return
    if reference := schema.get("$ref"):
        if (target := resolve(reference, document)).get("title") in kinds:
            yield subject, f"is a {target['title']}"
        elif reference not in within:
            yield from inner(subject, target, reference)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for choice in schema.get(keyword, ()):
            yield from inner(subject, choice)
    for name, field in schema.get("properties", {}).items():
        yield subject, name
        yield from inner(f"{subject} .{name}", field)
    yield from inner(f"{subject} []", schema.get("items"))
    yield from inner(f"{subject} {{}}", schema.get("additionalProperties"))
    if is_input:
        yield from ((subject, REQUIRES + name) for name in schema.get("required", ()))
        yield from ((subject, f"= {value}") for value in schema.get("enum", ()))


def resolve(reference, document):
    for key in reference.split("/")[1:]:
        document = document[key]
    return document
