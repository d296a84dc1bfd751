from pathlib import Path

from docs.generator import REFERENCES

for name, text in REFERENCES.items():
    (Path(__file__).parent.parent / name).write_text(text(), encoding="utf-8")
