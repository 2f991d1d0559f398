"""What `report` offers the other packages of detectval. None of it is public."""

from detectval.report._text_analysis import analysis_text
from detectval.report._text_classification import describe as classification_text
from detectval.report._text_comparison import comparison_text
from detectval.report._text_detection import evaluation_text, protocols_text
from detectval.report._text_ranking import describe as ranking_text
from detectval.report._text_regression import describe as regression_text
from detectval.report._text_timing import run_text, speed_text
from detectval.report._text_tuning import tuning_text

__all__ = [
    "analysis_text",
    "classification_text",
    "comparison_text",
    "evaluation_text",
    "protocols_text",
    "ranking_text",
    "regression_text",
    "run_text",
    "speed_text",
    "tuning_text",
]
