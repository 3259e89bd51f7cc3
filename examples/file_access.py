"""Derives a file's access list from its POSIX owner, group and mode."""

import errno
import grp
import os
import pwd
import stat
from pathlib import Path

EVERYONE = "everyone"
_EXTENDED_ACL_ATTRIBUTE = "system.posix_acl_access"


def get_file_acl(path, root_directories):
    """Return who may read `path`, such as `["group:hr", "user:ana"]` or `["everyone"]`.

    Each of its parent directories inside `root_directories` restricts the list too. For a symlink
    that leads outside them, every parent of its target does. Two different groups have no common
    entry, so the list may omit a reader.
    """
    path = Path(path).resolve()
    roots = list(filter(path.is_relative_to, root_directories)) or [path.anchor]
    directories = [parent for parent in path.parents if any(map(parent.is_relative_to, roots))]
    required_bits = {path: stat.S_IROTH, **dict.fromkeys(directories, stat.S_IXOTH)}
    restrictions = [
        principals
        for entry, other_bit in required_bits.items()
        if (principals := _get_principals(entry, other_bit)) is not None
    ]
    return sorted(set.intersection(*restrictions)) if restrictions else [EVERYONE]


def _get_principals(path, other_bit):
    """Return those who have the permission `other_bit` on `path`, or None if everyone has it."""
    status = path.stat()
    has_owner, has_group, has_other = (status.st_mode & other_bit << shift for shift in (6, 3, 0))
    # With an extended ACL, the group bits are only its mask, and an entry may deny any other user.
    if _has_extended_acl(path):
        has_group = has_other = False
    if has_group and has_other:
        return None
    principals = set()
    if has_owner:
        principals.add(f"user:{_get_name(pwd.getpwuid, status.st_uid)}")
    if has_group:
        principals.add(f"group:{_get_name(grp.getgrgid, status.st_gid)}")
    return principals


def _has_extended_acl(path):
    try:
        return _EXTENDED_ACL_ATTRIBUTE in os.listxattr(path)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return False


def _get_name(get_entry, number):
    try:
        return get_entry(number)[0]
    except KeyError:
        return number
