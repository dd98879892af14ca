"""What a deployed stack's roles allow, as the emulator's IAM judges it."""

from support.stack import Stack
from support.stack_template import FUNCTIONS

ACCOUNT = "000000000000"


def allowed(stack: Stack, function: str, action: str, resource: str) -> bool:
    role = stack.configuration(function)["Role"]
    answer = stack.server.iam.simulate_principal_policy(
        PolicySourceArn=role, ActionNames=[action], ResourceArns=[resource]
    )
    return answer["EvaluationResults"][0]["EvalDecision"] == "allowed"


def who_may(stack: Stack, action: str, key: str, bucket: str | None = None) -> set[str]:
    return {name for name in FUNCTIONS if allowed(stack, name, action, f"arn:aws:s3:::{bucket or stack.bucket}/{key}")}


def who_may_read_secret(stack: Stack, arn: str) -> set[str]:
    return {name for name in FUNCTIONS if allowed(stack, name, "secretsmanager:GetSecretValue", arn)}


def who_may_in_glue(stack: Stack, action: str) -> set[str]:
    table = f"arn:aws:glue:us-east-1:{ACCOUNT}:table/db/events"
    return {name for name in FUNCTIONS if allowed(stack, name, f"glue:{action}", table)}
