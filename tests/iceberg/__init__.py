"""The Iceberg suite. Its modules import packages that venv.txt lacks."""

from support.iceberg_tools import make_importable

make_importable()
