"""What `demo` offers the other packages of detectval. None of it is public."""

from detectval.demo._folder import write_report, write_results

__all__ = ["write_report", "write_results"]
