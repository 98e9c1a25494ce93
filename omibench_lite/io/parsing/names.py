"""What the name of a row or column indicates, and how names are looked up."""

import re
from collections.abc import Iterable

import pandas as pd

from ...utils.validation import format_items

_ANNOTATION = re.compile(
    r"(entrez|ncbi|ensembl|hgnc|hugo|uniprot)?"
    r"(genes?|transcript|protein|probe|feature|otu|metabolite|compound|taxon)?"
    r"(ids?|symbols?|names?|description|(bio)?type|start|end|stop|length)?"
    r"|.*(gene|protein|peptide|tax|clade)(ids?|symbols?|names?|description)"
    r"|chr(om(osome)?)?(start|end)?|strand|width|pos(ition)?|(start|end)position"
    r"|locus(link)?id|effectivelength|mz|rt|retentiontime|n(proteotypic)?sequences"
)
_SAMPLE_ID = re.compile(r"(tumou?r)?(sample|patient|subject)(id|name|barcode)?")
_IDENTIFIER = re.compile(
    r"(tumou?r)?(sample|patient|subject|participant|person|individual|donor|case"
    r"|specimen|animal|mouse|record|study|pat|subj)s?"
    r"(id|name|barcode|code|no|nr|num|number)?|[pesif]id|mrn"
)
_IDENTIFIER_WORDS = {"id", "identifier", "barcode"}

_COORDINATE = "pos(ition)?|start|end|stop"
#: Annotation names that a sample can have too, such as RT for radiotherapy or POS for
#: a positive control. Each maps to the neighbouring annotation that confirms it.
_AMBIGUOUS_ANNOTATIONS = {
    "(?i:rt)": "mz",
    "MZ": "rt|retentiontime",
    "(?i:pos|start|end|stop)": "chr(om(osome)?)?|strand",
    "CHR": _COORDINATE,
    "(?i:protein|compound)": None,
}


def normalize_name(name: str) -> str:
    """Return the letters and digits of a name, in lower case."""
    return re.sub(r"[\W_]", "", name.lower())


def split_words(name: str) -> list[str]:
    """Return the runs of letters and digits in a name, in lower case."""
    return re.findall(r"[^\W_]+", name.lower())


def mask_digits(name: str) -> str:
    """Return a regular expression that matches ``name`` with any numbers in it."""
    return re.sub(r"\d+", r"\\d+", escape_pattern(name))


def escape_pattern(text: str) -> str:
    """Escape text for a regular expression, leaving spaces and hyphens readable."""
    return re.sub(r"\\([ -])", r"\1", re.escape(text))


def is_annotation_name(name: str) -> bool:
    """Test for the name of a feature annotation, such as "Gene_ID" but not "ID7"."""
    key = normalize_name(name)
    return bool(key and _ANNOTATION.fullmatch(key))


def is_sample_id_name(name: str) -> bool:
    """Test for a name that can only label sample IDs, such as "SampleID"."""
    return bool(_SAMPLE_ID.fullmatch(normalize_name(name)))


def is_identifier_name(name: str) -> bool:
    """Test for a name that may label sample IDs, such as "case" or "eCRF_ID"."""
    words = split_words(re.sub(r"(?<=[a-z])(?=I[Dd]\b)", " ", name))
    if not _IDENTIFIER_WORDS.isdisjoint(words):
        return True
    return bool(_IDENTIFIER.fullmatch("".join(words)))


def is_ambiguous_annotation(name: str, neighbours: Iterable[str]) -> bool:
    """Test whether a sample could have ``name``, given the adjacent annotations."""
    keys = [normalize_name(neighbour) for neighbour in neighbours]
    for pattern, confirmation in _AMBIGUOUS_ANNOTATIONS.items():
        if re.fullmatch(pattern, name):
            if confirmation is None or normalize_name(name) in keys:
                return True
            return not any(re.fullmatch(confirmation, key) for key in keys)
    return False


def locate_names(requested: list[str], names: pd.Series, parameter: str) -> pd.Index:
    """Return the line or column numbers of the names that ``parameter`` lists."""
    found = names[names.isin(requested)]
    absent = pd.Index(requested).difference(pd.Index(found), sort=False)
    if len(absent):
        raise ValueError(
            f"{parameter} names {absent[0]!r}, which is not in the table. Choose from "
            f"{format_items(names, 8)}."
        )
    return found.index


def number_duplicates(names: pd.Series) -> pd.Series:
    """Make feature names unique with a suffix: TP53, TP53.1, TP53.2."""
    names = names.replace("", "unnamed")
    if names.is_unique:
        return names
    taken = set(names.tolist())
    duplicates = names[names.duplicated()]
    suffixes = duplicates.groupby(duplicates).cumcount() + 1
    while True:
        numbered = duplicates + "." + suffixes.astype(str)
        is_taken = numbered.map(taken.__contains__)
        if not is_taken.any():
            return names.mask(names.duplicated(), numbered)
        suffixes += is_taken.groupby(duplicates).cummax()
