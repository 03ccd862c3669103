import pytest

import ngramd
from ngramd.schema.filtering import FilterOptions
from ngramd.schema.keywords import list_keywords
from ngramd.schema.list_files import ListFileOptions
from ngramd.schema.records import RecordOptions
from ngramd.schema.training import AdaptOptions, ConvertOptions, CountOptions, TrainOptions

OPTION_NAMES = {
    "train": TrainOptions.__struct_fields__,
    "convert": ConvertOptions.__struct_fields__,
    "adapt": AdaptOptions.__struct_fields__,
    "count": CountOptions.__struct_fields__,
    "filter_corpus": FilterOptions.__struct_fields__,
    "mix": RecordOptions.__struct_fields__,
    "read_lists": ListFileOptions.__struct_fields__,
    "train_errors": ("format", "on_error"),
}


@pytest.mark.parametrize("function_name", OPTION_NAMES)
def test_keyword_type_and_help_have_exactly_the_options_of_a_function(function_name):
    function = getattr(ngramd, function_name)
    assert sorted(list_keywords(function)) == sorted(OPTION_NAMES[function_name])
    for name in OPTION_NAMES[function_name]:
        assert f"\n{name}=" in function.__doc__
