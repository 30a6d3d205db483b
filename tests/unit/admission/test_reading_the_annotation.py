import cProfile
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuhold.api.references import MAX_LENGTH, InvalidReferenceError, Reference, parse_references, template_claim_name

TRAIN, EVAL, PAIR = Reference("train"), Reference("eval"), Reference(class_name="l40s", units=2)
ONE = Reference(class_name="l40s")
ITEMS = [{"claim": "train"}, {"claimTemplate": {"className": "l40s", "count": 2}}]


def template(count):
    return f'[{{"claimTemplate": {{"className": "l40s", "count": {count}}}}}]'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, [TRAIN]) for text in ("train", " train\n", "Train", "train,", '"train"', "'train'", "claim: train")),
        *((text, [TRAIN]) for text in ("\ufefftrain", "train\u00a0", '{"claim": "train"}', "train # mine")),
        *((text, [TRAIN, EVAL]) for text in ("train,eval", "train , eval", "train\r\neval\r\n", "train,\n  eval")),
        *((text, [TRAIN, EVAL]) for text in ("[train, eval]", '["train","eval",]', "- train\n- claim: eval\n")),
        ("\ufefftrain, eval", [TRAIN, EVAL]),
        ('"train, eval"', [TRAIN, EVAL]),
        (json.dumps(ITEMS), [TRAIN, PAIR]),
        (json.dumps(ITEMS, separators=(",", ":")), [TRAIN, PAIR]),
        (json.dumps(ITEMS, indent="\t").replace("\n", "\r\n"), [TRAIN, PAIR]),
        (str(ITEMS), [TRAIN, PAIR]),
        ("- claim: train\n- claimTemplate:\n    className: l40s\n    count: 2\n", [TRAIN, PAIR]),
        ("  - claimtemplate: {classname: L40S, Count: 2}  # two\n", [PAIR]),
        (template('" 2 "'), [PAIR]),
        ("claimTemplate: {className: l40s}", [ONE]),
        (json.dumps([ITEMS[1]] * 2), [PAIR, PAIR]),
        (template(1024), [Reference(class_name="l40s", units=1024)]),
        ("[&two {claimTemplate: {className: l40s, count: 2}}, *two]", [PAIR, PAIR]),
        ("- claimTemplate: {&key className: &class l40s}\n- claimTemplate: {*key : *class}", [ONE, ONE]),
        ("%YAML 1.1\n--- !!seq\n- !!str train\n- ? claim\n  : >\n    eval\n...\n", [TRAIN, EVAL]),
        ("- claimTemplate: {className: a}\n" * 1024, [Reference(class_name="a")] * 1024),
        ("[no, 010, 1e3, a.b]", [Reference(name) for name in ("no", "010", "1e3", "a.b")]),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "",
)
def test_works_as_people_type_it(text, expected):
    assert list(parse_references(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, "it names no claim; write") for text in ("", " \n", "[]", "# later")),
        ("train eval", "'train eval' is not a valid name"),
        ("train; eval", "is not a valid name"),
        ("other/train", "claims come from the consumer's own namespace"),
        ("my_claim", "is not a valid name"),
        ("a" * 254, "is not a valid name"),
        ("train, Train", "claim train is named twice"),
        ('[{"claim": "train"}', "neither JSON nor YAML"),
        ("[{“claim”: “train”}]", "unknown key '“claim”'"),
        ('[{"name": "train"}]', "unknown key 'name'; use claim or claimTemplate"),
        ("[{}]", "exactly one of"),
        (json.dumps([ITEMS[0] | ITEMS[1]]), "exactly one of"),
        ('{"claim": "a", "claim": "b"}', "given twice"),
        ('[{"claim": ["a", "b"]}]', "a single value belongs"),
        ('[["train"]]', "expected an object"),
        ('[{"claimTemplate": "l40s"}]', "expected an object with className"),
        ('[{"claimTemplate": {"count": 2}}]', "needs a className"),
        *((template(count), "is not a whole number from 1 to 1024") for count in (0, -1, 1.5, "two", "true", "9" * 50)),
        (template(1025), "more than 1024 units"),
        (",".join(f"c{number}" for number in range(1025)), "more than 1024 units"),
        ("a" * (MAX_LENGTH + 1), "longer than"),
        ("[" * 20 + "]" * 20, "nested too deeply"),
        ("[" * MAX_LENGTH, "nest"),  # Some versions of libyaml object first, in their own words.
        ("- " * 10_000, "nested too deeply"),
        ("&loop [*loop]", "expected an object"),
        ("&loop {claimTemplate: *loop}", "unknown key 'claimTemplate'; use className or count"),
        ("[*train]", "undefined alias"),
        ("[train]\n---\n[eval]", "a second YAML document"),
        ("[train] eval", "neither JSON nor YAML"),
        (json.dumps({"claims": ["train"] * 100}), "unknown key 'claims'"),
        (json.dumps({"claims": ["train"] * 1000}), "one item has too many values"),
        ("[train\x00]", "neither JSON nor YAML"),
        (r'["\UFFFFFFFF"]', "neither JSON nor YAML"),
    ],
    ids=lambda value: value[:40],
)
def test_says_what_is_wrong(text, expected):
    with pytest.raises(InvalidReferenceError, match=r"^annotation gpu\.cozystack\.io/claims: ") as refusal:
        parse_references(text)
    assert expected in str(refusal.value)
    assert len(str(refusal.value)) < 400


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        ("", "{},", "a"),
        ("[", "{},", "]"),
        ("", "- {}\n", ""),
        ("{", "{},", "}"),
        ("[[", "{},", "]]"),
        ("", "---\n", ""),
    ],
)
def test_reading_ends_where_the_text_can_no_longer_be_valid(start, piece, end):
    def calls_for(pieces):
        text = start + "".join(piece.format(number) for number in range(pieces)) + end
        with cProfile.Profile(subcalls=False) as profile, pytest.raises(InvalidReferenceError):
            parse_references(text)
        return sum(each.callcount for each in profile.getstats())

    assert calls_for(4400) <= 1.1 * calls_for(1100)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from([*"[]{}:,-\"'\n &*!?|>%\\\t#", "claim", "claimTemplate", "className", "count", "2"])))
def test_any_text_gives_references_or_our_own_error(pieces):
    try:
        references = parse_references("".join(pieces))
    except InvalidReferenceError:
        return
    assert references
    assert all(bool(each.claim) != bool(each.class_name) and each.units >= 1 for each in references)


def test_a_template_claims_name_is_valid_and_distinct_for_the_longest_consumer_name():
    made = {template_claim_name("a." * 126 + "a", uid, item) for uid in ("one", "two") for item in (0, 1000)}
    assert len(made) == 4
    assert all(parse_references(name) == (Reference(name),) for name in made)
