"""moto's server, made to read back two things as EC2 does. Without them no plan is ever empty."""

from typing import Any

from moto.ec2.models.instances import Instance
from moto.ec2.models.security_groups import SecurityGroupRule
from moto.server import main

prep_nics = Instance.prep_nics


def take_groups_from_the_interface(instance: Any, *positional: Any, **named: Any) -> None:
    prep_nics(instance, *positional, **named)
    instance.security_groups = instance.security_groups or list(instance.nics[0].group_set)


def description_of_either_source(rule: Any) -> Any:
    return (rule.ip_range or rule.source_group).get("Description")


if __name__ == "__main__":
    Instance.prep_nics = take_groups_from_the_interface
    SecurityGroupRule.description = property(description_of_either_source)
    main()
