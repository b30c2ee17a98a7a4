from .html import to_html as to_html
from .junit import to_junit as to_junit
from .markdown import to_markdown as to_markdown
from .testing import assert_certified as assert_certified
from .views import to_json as to_json
from .views import to_text as to_text
