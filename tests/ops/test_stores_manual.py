from tests.support.pages import follow


async def test_the_examples_on_the_stores_page(tmp_path):
    assert "ctrlflow doctor" in await follow("docs/stores.md", tmp_path)
