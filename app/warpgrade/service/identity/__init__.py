"""Who somebody is: accounts, and the ways to sign in to one."""
