import detectval as dv
from detectval._decisions import STOP_CODES
from detectval.errors import suppress_warnings


def findings(truth, found, **options):
    """Each stop and warning by its code. A stop's message starts with "stop: "."""
    with suppress_warnings():
        result = dv.evaluate(truth, found, accept=STOP_CODES, **options)
    stops = {each.answer for each in result.reading if each.question == "accept"}
    return {code: "stop: " * (code in stops) + message for code, message in result.warnings}


def stops(truth, found, **options):
    return [code for code, said in findings(truth, found, **options).items() if said.startswith("stop: ")]


def answers(result):
    """What a result or a JSON document says of its reading."""
    reading = result["reading"] if isinstance(result, dict) else [each.to_dict() for each in result.reading]
    return {each["question"]: (each["answer"], each["by"]) for each in reading}
