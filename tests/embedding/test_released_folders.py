"""A folder of release 0.2.0, which embedded `reply` alone, cut one long text, and could not read a Thai one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import wiggleroom as wr
from tests.embedding.test_default_models import need
from wiggleroom.data.dataset import data_of
from wiggleroom.embedding.choosing import TEXT_MODEL


@pytest.fixture(autouse=True)
def mails(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return pd.read_csv("mails.csv")


def test_it_reads_its_source_as_it_did_then(command, mails):
    assert data_of(wr.open_audit("mails-result", data="mails.csv").data).inputs.texts == list(mails["reply"])
    assert command("report", "mails-result")[0] == 0
    status, _, errors = command(
        "clean", "mails-result", "--data", "mails.csv", "--duplicates", "--write", "cleaned.csv"
    )
    assert status == 0, errors
    pd.testing.assert_frame_equal(pd.read_csv("cleaned.csv"), mails[:-1])


def test_its_cut_texts_are_never_mixed_with_whole_ones(mails):
    need(TEXT_MODEL)
    with pytest.raises(wr.InputError, match="--overwrite"):
        wr.audit("mails.csv", embed=TEXT_MODEL, text_column="reply", out="mails-result")
    with pytest.raises(wr.InputError, match="cut them short"):
        wr.audit(wr.open_audit("mails-result", data="mails.csv").data, against=mails[:13])
