"""Locates a model's files in the Hugging Face cache, and downloads them on first use."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import platformdirs

from scenemem.errors import SceneMemError


def download_model(model: str, file_names: Sequence[str]) -> Path:
    """Return the directory that has `file_names`, the first of which must be at its top level.

    The path is saved in a pointer file, so that later runs skip the slow import of huggingface_hub.
    """
    pointer_file = platformdirs.user_cache_path("scenemem") / "text-models" / quote(model, safe="")
    if pointer_file.is_file() and all(Path(pointer_file.read_text("utf-8"), name).is_file() for name in file_names):
        return Path(pointer_file.read_text("utf-8"))

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(model, name) for name in file_names]
        if not all(isinstance(path, str) for path in paths):
            paths = [hf_hub_download(model, name) for name in file_names]
    except Exception as error:  # huggingface_hub propagates its HTTP library's exceptions
        raise SceneMemError(f"cannot fetch the text model '{model}' ({error})") from error
    directory = Path(str(paths[0])).parent
    pointer_file.parent.mkdir(parents=True, exist_ok=True)
    pointer_file.write_text(str(directory), "utf-8")
    return directory
