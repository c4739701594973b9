"""Find a pretrained network's files, in Hugging Face's cache or at its hub."""

from pathlib import Path

from renal_assets.networks.registry import card_of

CONFIG = "config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")


class NotFetchedError(OSError):
    """The hub did not give a file. The message says what to do."""


def needs_config(name: str) -> bool:
    import timm

    card = card_of(name)
    return not card.architecture if card else bool(timm.models.parse_model_name(name)[0])


def fetch(name: str, *files: str) -> Path:
    """The first of `files` that the network's repository has. A copy here needs no internet."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, revision = _repository(name), name.partition("@")[2] or None
    for file in files:
        if isinstance(cached := try_to_load_from_cache(repository, file, revision=revision), str):
            return Path(cached)
    for file in files:
        try:
            return Path(hf_hub_download(repository, file, revision=revision))
        except errors.RemoteEntryNotFoundError:
            continue
        except OSError as error:
            raise NotFetchedError(_advice(name, repository, error)) from error
    raise NotFetchedError(f"{repository} has no {' or '.join(files)}")


def _repository(name: str) -> str:
    import timm

    if card := card_of(name):
        return card.repository
    source, plain = timm.models.parse_model_name(name)
    if source:
        return plain.partition("@")[0]
    config = timm.models.get_pretrained_cfg(name)
    if not (config and config.hf_hub_id):
        raise ValueError("it is no short name, and timm knows no weights for it")
    return str(config.hf_hub_id)


def _advice(name: str, repository: str, error: OSError) -> str:
    from huggingface_hub import errors

    card, page = card_of(name), f"huggingface.co/{repository}"
    files = " or ".join(WEIGHTS) + f", and its {CONFIG}," * needs_config(name)
    by_hand = f"copy its {files} into the study, and name the former as weights in study.toml"
    if isinstance(error, errors.GatedRepoError) or (card and card.gated):
        terms = f" ({card.licence})" if card else ""
        return (
            f"its authors must grant you access. Accept their terms{terms} at {page}, and once "
            f"they have agreed run `hf auth login` on this machine. Without internet, {by_hand}"
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return f"there is no {page}, or it is private and needs `hf auth login`"
    return f"{page} could not be reached, or refused. Without internet, {by_hand}"
