"""Three public studies, read from the directory that OMIBENCH_STUDIES_DIR names."""

from pathlib import Path

import omibench_lite as ob


def load_labour_onset(root):
    directory = Path(root) / "labour_onset" / "Training"
    cytof, proteomics, days, woman = (
        ob.read_table(directory / f"{name}.csv")
        for name in ("CyTOF", "Proteomics", "DOS", "ID")
    )
    return ob.Study(
        {"cytof": cytof, "proteomics": proteomics}, days, woman, units="days"
    )


def load_breast_subtypes(root, part="train"):
    directory = Path(root) / "breast_subtypes" / f"data.{part}"
    tables = {
        path.stem: ob.read_table(path) for path in sorted(directory.glob("*.csv"))
    }
    # The subtype file has row numbers for IDs, and the blocks' order.
    subtype = tables.pop("subtype").set_axis(tables["mrna"].index)
    return ob.Study(tables, subtype)


def load_linkedomics_brca(root):
    mirna, protein, clinical = (
        ob.read_table(next((Path(root) / "linkedomics_brca").glob(pattern)), True)
        for pattern in ("*miRNASeq*", "*RPPA*", "*Clinical*")
    )
    return ob.Study({"mirna": mirna, "protein": protein}, clinical["PAM50"])
