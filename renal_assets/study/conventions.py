"""The settings that say how all of a study's tables are written."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from renal_assets.study.section import Section

DateOrder = Literal["dmy", "mdy", "ymd"]


class Conventions(Section):
    date_order: DateOrder | None = Field(
        None, description="dmy, mdy or ymd, for dates like 03/04/21"
    )
    swapped_dates: bool | None = Field(None, description="whether Excel swapped days and months")
    decimal_mark: Literal[".", ","] | None = Field(None, description="for numbers like 1,250")
    encoding: str | None = Field(None, description="of tables that are not UTF-8; unset, cp1252")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(
                'There is no such encoding. Try "shift_jis", "gbk" or "cp1251"'
            ) from None
