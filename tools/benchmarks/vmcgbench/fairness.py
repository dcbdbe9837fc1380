"""Runs the mixes under each meter and with scheduling off, and sets every figure beside its target."""

from collections.abc import Sequence

from .figures import Figure, Result, table
from .loads import CORES, native_speed
from .mixes import MIXES, Setup
from .system import BenchError, progress

METERS = {"auto": "--meter auto", "hold": "--meter hold", "off": "off (the peer)"}


def render_table(figures: dict[str, dict[str, Figure]], meters: Sequence[str]) -> str:
    rows = [["figure", "target", *(METERS[meter] for meter in meters)]]
    for name, by_meter in figures.items():
        target = next((str(figure.target) for figure in by_meter.values() if figure.target), "")
        cells = [by_meter[meter].text() if meter in by_meter else "-" for meter in meters]
        rows.append([name, target, *cells])
    return table(rows)


def run(mixes: Sequence[str], meters: Sequence[str], seconds: float) -> Result:
    use = native_speed().device_use
    note = f"Natively and alone, a busy guest's program used {use:.0%} of the {CORES} cores."
    if use < 0.9:
        note += " Something else is running, so these figures are in doubt."
    progress(note)

    figures: dict[str, dict[str, Figure]] = {}
    records, errors = [], []
    for mix in mixes:
        for meter in meters:
            try:
                for figure in MIXES[mix](Setup(meter, seconds)):
                    progress(f"fairness {mix}, {meter}: {figure.name} = {figure.text()}")
                    figures.setdefault(figure.name, {})[meter] = figure
                    records.append({"mix": mix, "meter": meter, **figure.as_json()})
            except BenchError as error:
                errors.append(f"{mix} did not run under {METERS[meter]}: {error}")
                progress(errors[-1])

    verdicts = [figure.met for row in figures.values() for meter, figure in row.items() if meter != "off"]
    lines = [render_table(figures, meters), "", "Medians (least..most) where there were rounds.", note,
             f"VMCG met {verdicts.count(True)} targets and missed {verdicts.count(False)}.", *errors]
    data = {"seconds": seconds, "native_device_use": round(use, 3), "figures": records, "errors": errors}
    return Result("\n".join(lines), data, complete=not errors)
