"""The Invoke namespace. This file's folder is the workspace."""

from pathlib import Path

from patchbed.tasks import collection

namespace = collection(Path(__file__).parent)
