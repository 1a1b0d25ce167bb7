use HTTP::Tiny;

sub {
    my ($request) = @_;
    my ($body, $headers) = @$request{qw(body headers)};
    my $probe = $headers->{"x-probe"} // "";
    return 200, "$request->{method} $request->{target} $headers->{'x-note'}" if $probe eq "request";
    return 418, "tea", "X-Pot" => "brown" if $probe eq "teapot";
    return 200, $headers->{"x-fission-params-user_id"} if $probe eq "parameter";
    die "probe failed" if $probe eq "fail";
    warn "$body\n" if $probe eq "log";
    if ($probe eq "sleep") {
        warn "asleep\n";
        select undef, undef, undef, $body;
        warn "awake\n";
    }
    if ($probe eq "secret") {
        open my $file, "<", "$ENV{FISSILE_SECRETS_DIR}/default/vault/key" or die $!;
        return 200, <$file> . " $ENV{COLOUR}";
    }
    if ($probe eq "publish") {
        HTTP::Tiny->new(no_proxy => "127.0.0.1")
            ->post("$headers->{'x-fissile-publish-url'}/$body", {content => "fanned"});
    }
    return 200, $body;
}
